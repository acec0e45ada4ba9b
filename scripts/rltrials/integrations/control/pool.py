"""All of a run's training environments. Imports no torch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from operator import call
from statistics import fmean
from typing import Any

import numpy as np

from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.errors import UserError
from rltrials.integrations.control.shards import EnvShard, Scores, ShardWorker, TrainingStep
from rltrials.storage.runs import LiveState

RESTARTED = (
    "This environment's state cannot be saved, so its episodes restart at step %d. "
    "The run will differ from one that was never interrupted."
)


class EnvPool:
    """This process steps the first shard of the environments, and a worker each other shard.

    Seeds and state belong to an environment, not to a shard, so the split changes no result.
    """

    def __init__(
        self,
        environment: Environment,
        site: Site,
        seeds: Sequence[np.random.SeedSequence],
        processes: int = 1,
        with_info: bool = False,
        isolated: bool = False,
    ) -> None:
        """A step's info is copied, which is slow, and so it is passed on only `with_info`.

        An `isolated` environment has global random generators of its own.
        """
        self._size, processes = len(seeds), min(processes, len(seeds))
        edges = [len(seeds) * index // processes for index in range(processes + 1)]
        self._own, *others = (slice(*pair) for pair in pairwise(edges))
        self._workers = [
            (ShardWorker(environment, site, seeds[shard], with_info, isolated), shard)
            for shard in others
        ]
        self._shard = EnvShard(environment, site, seeds[self._own], with_info, isolated)
        self._steps = [played.step for played in self._shard.envs]
        self.envs = [played.env for played in self._shard.envs]
        """Those of this process."""
        self.scores: list[Scores] = []
        """Of the episodes that have ended since `take_means`. Whoever steps them adds these."""

    def call(self, method: str, values: Sequence[Any] | None = None) -> list[Any]:
        """Call a method of every environment, each with its own value if there are any."""
        arguments = [()] * self._size if values is None else list(zip(values))
        for worker, shard in self._workers:
            worker.send(method, arguments[shard])
        results = self._shard.call(method, arguments[self._own])
        for worker, _ in self._workers:
            results += worker.receive()
        return results

    def step(self, actions: Sequence[Any]) -> list[TrainingStep]:
        if self._workers:
            return self.call("step", actions)
        return list(map(call, self._steps, actions))

    def take_means(self) -> dict[str, float]:
        """Each score's mean over the episodes that have ended since the last call."""
        columns = defaultdict(list)
        for scores in self.scores:
            for name, value in scores.items():
                if value is not None:
                    columns[name].append(value)
        self.scores = []
        return {name: fmean(values) for name, values in columns.items()}

    def live_state(self) -> LiveState | None:
        """That of the first environment, with what all of them have reached."""
        first, *others = self.call("live_state", [index == 0 for index in range(self._size)])
        if faults := [seen for seen in (first, *others) if isinstance(seen, UserError)]:
            raise faults[0]
        reached = (other.reached for other in others if other)
        return first and replace(first, reached=first.reached.union(*reached))

    def state(self) -> list[dict[str, Any]]:
        return self.call("state")

    def can_be_saved(self) -> bool:
        return all(state["env"] is not None for state in self.state())

    def restore(self, states: Sequence[dict[str, Any]]) -> bool:
        """Whether the episodes go on. If not, they need a `reset`."""
        return all(self.call("restore", states))

    def close(self) -> None:
        for worker, _ in self._workers:
            worker.close()
        self._shard.close()
