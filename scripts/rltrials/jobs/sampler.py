"""What a trial should try, at random and then by TPE. Files hold the trials, not a database."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from rltrials.api.settings.base import digest
from rltrials.plan.tuning import STARTUP_TRIALS, Range
from rltrials.storage.runs import TrialRecord
from rltrials.study.search import Search


def propose(search: Search, number: int, earlier: Sequence[TrialRecord]) -> dict[str, Any]:
    """The values of a trial, given the trials of earlier rounds.

    Each trial of a round replays the round's questions up to its own, so none waits for another.
    """
    space = dict(sorted(search.space.items()))
    distributions = {setting: _distribution(search, setting) for setting in space}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = int(digest([search.tuning.seed, len(earlier)], length=8), 16)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=STARTUP_TRIALS, constant_liar=True
        ),
        direction="minimize" if search.lower_is_better else "maximize",
    )
    for trial in earlier:
        given = trial.values
        study.add_trial(
            optuna.trial.create_trial(
                # The sampler avoids what was pruned, and would ignore what failed.
                state=TrialState.PRUNED if trial.score is None else TrialState.COMPLETE,
                value=trial.score,
                params={
                    key: given[key] if isinstance(values, Range) else values.index(given[key])
                    for key, values in space.items()
                },
                distributions=distributions,
            )
        )
    asked = [study.ask(distributions).params for _ in range(len(earlier), number + 1)][-1]
    return {
        key: asked[key] if isinstance(values, Range) else values[asked[key]]
        for key, values in space.items()
    }


def _distribution(search: Search, setting: str) -> BaseDistribution:
    values = search.space[setting]
    if not isinstance(values, Range):  # By index, since Optuna takes no list as a choice.
        return CategoricalDistribution(range(len(values)))
    if search.is_whole(setting):
        return IntDistribution(int(values.low), int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)
