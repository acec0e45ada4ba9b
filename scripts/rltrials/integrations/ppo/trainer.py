"""One or more runs of PPO, recurrent PPO or A2C, an update at a time."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import cast

import numpy as np

from rltrials.api.component import Site
from rltrials.api.learner import BatchMember
from rltrials.errors import Diverged
from rltrials.integrations.ppo.backend import use_threads
from rltrials.integrations.ppo.rollouts import Collector, Experience
from rltrials.integrations.ppo.run import Run
from rltrials.integrations.ppo.settings import ActorCriticSettings
from rltrials.integrations.ppo.update import Stack

Row = dict[str, float]


class OnPolicyTrainer:
    """A `BatchTrainer`. Its members have one environment, and settings of one `shape`."""

    def __init__(self, members: Sequence[BatchMember], site: Site) -> None:
        each = [cast(ActorCriticSettings, member.learner) for member in members]
        use_threads(each[0].torch_threads)
        self.runs: list[Run] = []
        self._stack: Stack | None = None
        with ExitStack() as opened:
            for settings, member in zip(each, members, strict=True):
                model = self.runs[0].model if self.runs else None
                run = Run(settings, member.environment, site, member.seed, member.budget, model)
                self.runs.append(run)
                opened.callback(run.pool.close)
            self._opened = opened.pop_all()

    def update(self, going: Sequence[int]) -> list[Row | Exception]:
        results: dict[int, Row | Exception] = {}
        for index in going:
            try:
                if not self.runs[index].observations:
                    self.runs[index].begin_episodes()
            except Exception as error:  # noqa: BLE001 (it is raised for that run)
                results[index] = error
        if ready := [index for index in going if index not in results]:
            with np.errstate(all="ignore"):  # Divergence is reported with advice.
                rows = self._update([self.runs[index] for index in ready])
            results |= zip(ready, rows, strict=True)
        return [results[index] for index in going]

    def _update(self, runs: list[Run]) -> list[Row | Exception]:
        if not self._stack or self._stack.runs != runs:
            self._stack = Stack(runs)
        stack, faults = self._stack, dict[int, Exception]()
        collector = Collector(runs, faults)
        if not (experience := collector.collect(stack.log_stds())):
            return [faults[index] for index in range(len(runs))]
        columns = stack.learn(experience)
        if (log_stds := stack.log_stds()).size:
            columns["action_std"] = np.exp(log_stds).mean(1)
        losses = np.array(list(columns.values())).T.tolist()
        explained, finite = _explained_variances(experience), stack.finite()
        results: list[Row | Exception] = []
        for index, run in enumerate(runs):
            row = dict(zip(columns, losses[index], strict=True))
            row |= {"learning_rate": run.learning_rate, **collector.logs[index]}
            run.steps += run.settings.stride
            if index not in faults and not (finite[index] and math.isfinite(sum(row.values()))):
                faults[index] = _divergence(run, row)
            if math.isfinite(explained[index]):  # Undefined when all returns are equal.
                row["explained_variance"] = explained[index]
            results.append(faults.get(index) or row | run.pool.take_means())
        return results

    def close(self) -> None:
        self._opened.close()


def _explained_variances(experience: Experience) -> list[float]:
    errors, values = experience.advantages[:, 0], experience.values[:, 0]
    return (1 - errors.var(1) / (errors + values).var(1)).tolist()


def _divergence(run: Run, row: Row) -> Diverged:
    faults = [f"{name} is {value}" for name, value in row.items() if not math.isfinite(value)]
    return Diverged(
        f"Training diverged at step {run.steps:,}: "
        f"{', '.join(faults) or 'the weights are not finite'}. Lower learner.learning_rate "
        f"(now {run.settings.learning_rate:g}), or set normalize_rewards and "
        "normalize_observations."
    )
