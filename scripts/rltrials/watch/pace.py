"""How fast each arm trains and is evaluated, from the attempts so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from rltrials.storage.attempts import Attempt
from rltrials.study.arms import Arm
from rltrials.study.grid import Grid


@dataclass(frozen=True)
class Pace:
    rate: float | None
    """Training steps per second."""
    borrowed: bool
    """Whether the rate is that of other arms or tasks, since this one has yet to train."""
    start_up_seconds: float
    """What a training job spends besides its steps."""
    snapshot_seconds: float | None
    """The time to evaluate one snapshot."""

    def seconds(
        self, arm: Arm, steps: int = 0, rate: float | None = None, started: bool = False
    ) -> float | None:
        """To train a run from that step, at its own `rate` if it has one, and to evaluate it."""
        evaluation = len(arm.snapshots) * (self.snapshot_seconds or 0)
        if steps >= arm.steps:
            return evaluation
        if not (rate := rate or self.rate):
            return None
        return self.start_up_seconds * (not started) + (arm.steps - steps) / rate + evaluation


class Paces:
    """Until an arm has run, the other arms stand in for it, and before them the baselines."""

    def __init__(self, grid: Grid, attempts: Sequence[Attempt]) -> None:
        self._grid = grid
        self._trained = [attempt for attempt in attempts if attempt.steps_per_second]
        self._evaluated = [a for a in attempts if a.job == "evaluate" and a.status == "done"]
        self._known: dict[str, Pace] = {}

    def of(self, arm: Arm) -> Pace:
        if str(arm) not in self._known:
            trained = _closest(arm, self._trained)
            rates = [a.steps_per_second for a in trained if a.steps_per_second]
            rest = [a.wall_seconds - a.steps / rate for a, rate in zip(trained, rates, strict=True)]
            self._known[str(arm)] = Pace(
                rate=fmean(rates) if rates else None,
                borrowed=not any((a.arm, a.task) == (arm.name, arm.task) for a in trained),
                start_up_seconds=max(median(rest), 0) if rest else 0,
                snapshot_seconds=self._snapshot_seconds(arm),
            )
        return self._known[str(arm)]

    def _snapshot_seconds(self, arm: Arm) -> float | None:
        if arm.reported_metric:  # Its scores are only read from a log.
            return 0
        grid = self._grid
        # A baseline that runs a model costs what a snapshot does, and a random one far less.
        models = [name for name, baseline in grid.baselines.items() if baseline.learner]
        for names in (grid.arms, models or grid.baselines) if arm.trained else (grid.baselines,):
            if alike := _closest(arm, [a for a in self._evaluated if a.arm in names]):
                return fmean(a.wall_seconds / len(grid.runs[a.run].arm.snapshots) for a in alike)
        return None


def _closest(arm: Arm, attempts: Sequence[Attempt]) -> Sequence[Attempt]:
    own = [attempt for attempt in attempts if attempt.arm == arm.name]
    return [attempt for attempt in own if attempt.task == arm.task] or own or attempts
