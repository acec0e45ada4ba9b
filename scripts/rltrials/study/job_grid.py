"""The grid as one job sees it, which costs the same in a study of any size."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

from rltrials.api.user_code import located
from rltrials.plan.arms import Arm
from rltrials.plan.model import Plan
from rltrials.storage.paths import RunKey
from rltrials.storage.plans import FrozenCode, Outline, Registration
from rltrials.study.baselines import Baselines
from rltrials.study.grid import Grid
from rltrials.study.runs import Run

K = TypeVar("K")
V = TypeVar("V")


class JobGrid(Grid):
    """Has the names that the controller gave to the runs, and builds an arm when it is asked for.

    It lacks what only summaries need, such as the study's `metrics`, `tasks` and `imported` arms.
    """

    def __init__(
        self,
        plan: Plan,
        plan_folder: Path,
        folder: Path | None,
        registration: Registration | None,
        code: FrozenCode | None,
        outline: Outline,
    ) -> None:
        self._begin(located(plan, plan_folder), folder, registration, None, code)
        self._outline, self.evaluation_key = outline, outline.evaluation_key
        self._arms: dict[tuple[str, str | None], Arm] = {}
        self.by_task = _OnDemand(
            dict.fromkeys([*plan.crossed, *plan.baselines]),
            lambda name: [self.arm(name, task) for task in plan.tasks],
        )
        self.arms = _OnDemand(plan.crossed, lambda name: self.arm(name, plan.tasks[0]))
        self.baselines = _OnDemand(plan.baselines, lambda name: self.arm(name, plan.tasks[0]))
        keys = {name: key for key, name in self.folders.items()}
        self.runs = _OnDemand(keys, lambda name: self._run(keys[name]))
        self.by_key = _OnDemand(self.folders, self._run)
        trained = _OnDemand(plan.crossed, self.by_task.__getitem__)
        self.untrained = Baselines(self.plan, trained, self.naming.is_known)
        for key in outline.importing:  # One arm's module may register another's environment.
            self.arm(key.arm, key.task)

    def agrees_on(self, name: str) -> bool:
        """Whether a run is still what its name stands for. Code outside the project may change."""
        if trial := self.trials.get(name):
            # It plays these too, and nothing may be built once its files are watched.
            for end in self.references.get(trial.arm.task or "", ()):
                if isinstance(end, str) and end in self.by_task:
                    self.arm(end, trial.arm.task)
            return True
        return name in self.runs and self.naming.is_stored_as(self.runs[name], self.evaluation_key)

    @cached_property
    def folders(self) -> dict[RunKey, str]:
        runs = self._outline.runs.items()
        return {run.key: name for name, run in runs if not name.startswith("trials/")}

    def arm(self, name: str, task: str | None) -> Arm:
        if (name, task) not in self._arms:
            self._arms[name, task] = self._build_arm(name, task, name in self.plan.crossed)[0]
        return self._arms[name, task]

    def replayed(self) -> list[Run]:
        return [self.runs[name] for name in self._outline.replayed]

    def _run(self, key: RunKey) -> Run:
        return self.naming.run(self.arm(key.arm, key.task), key.seed, self.folders)


class _OnDemand(Mapping[K, V]):
    """Makes each value when it is first looked up."""

    def __init__(self, keys: Collection[K], make: Callable[[K], V]) -> None:
        self._keys, self._make = keys, cache(make)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __getitem__(self, key: K) -> V:
        if key not in self._keys:
            raise KeyError(key)
        return self._make(key)

    def __iter__(self) -> Iterator[K]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
