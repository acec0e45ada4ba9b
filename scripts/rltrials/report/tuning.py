"""What a study's tuning searched, and what it found."""

from collections.abc import Mapping
from typing import Any

from rltrials.plan.tuning import Range
from rltrials.report.redaction import redact
from rltrials.report.text_table import TextTable, numeral_if_number
from rltrials.study.study import Study
from rltrials.words import number


def tuning_sentence(study: Study) -> str:
    tuning = study.plan.tuning
    if tuning is None:
        return ""
    spaces = {arm: _space(search.space) for arm, search in study.grid.searches.items()}
    space = ". ".join(f"For {arm}: {own}" for arm, own in spaces.items())
    space = next(iter(spaces.values())) if len(set(spaces.values())) == 1 else space
    repeats = f", {tuning.seeds_per_trial} for each trial" if tuning.seeds_per_trial > 1 else ""
    changes = ", ".join(f"{key} {value}" for key, value in redact(tuning.environment).items())
    how = "all drawn at random"
    if learnt := tuning.trials - tuning.random_trials:
        how = (
            f"{tuning.random_trials} drawn at random and then {learnt} proposed by Optuna's TPE "
            "sampler"
        )
    return (
        f"Each arm was first tuned in {tuning.trials} trials of {tuning.budget:,} steps, {how} "
        f"({space}). Trials trained on seeds {tuning.seeds[0]} to "
        f"{tuning.seeds[-1]}{repeats}{f' with {changes}' if changes else ''}, and were scored on "
        f"{tuning.metric or study.plan.metric} in {tuning.episodes} episodes of their own. "
        "The arm's runs took the values of its best trial."
    )


def tuning_table(study: Study) -> TextTable:
    """Each arm's winner. It has no rows without tuning."""
    settings = list(
        dict.fromkeys(k for search in study.grid.searches.values() for k in search.space)
    )
    rows = [["Arm", "Trials", "Diverged", "Best trial", "Its score", *settings]]
    for arm, search in study.grid.searches.items():
        if winner := search.winner:
            trials = search.results()
            counts = [len(trials), sum(bool(trial.diverged) for trial in trials), winner.number]
            values = [_value(redact(winner.values).get(setting, "n/a")) for setting in settings]
            cells = [*map(str, counts), number(winner.score), *values]
            rows.append([arm, *map(numeral_if_number, cells)])
    return TextTable.of(rows, "Each arm's best tuning trial.")


def _space(space: Mapping[str, Any]) -> str:
    return "; ".join(f"{key} {_span(values)}" for key, values in redact(dict(space)).items())


def _span(values: Range | list[Any]) -> str:
    if isinstance(values, Range):
        ends = f"from {values.low:g} to {values.high:g}"
        return f"{ends} on a log scale" if values.log else ends
    return f"among {', '.join(map(_value, values))}"


def _value(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
