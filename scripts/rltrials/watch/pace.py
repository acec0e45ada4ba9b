"""How fast a study's jobs go, as their attempts show."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from rltrials.plan.arms import Arm
from rltrials.storage.attempts import Attempt
from rltrials.study.grid import Grid

RECENT_SECONDS, LASTING_SECONDS = 60, 10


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
    batch: float = 1
    """The runs that train together at that rate."""

    def evaluation_seconds(self, arm: Arm) -> float:
        return len(arm.snapshots) * (self.snapshot_seconds or 0)

    def share(self, arm: Arm, seconds: float | None, batch: float | None = None) -> float | None:
        """Of a run's `seconds`, what it adds to a job: the training is that of its whole batch."""
        training = max((seconds or 0) - self.evaluation_seconds(arm), 0)
        return seconds and seconds - training + training / (batch or self.batch)

    def seconds(
        self, arm: Arm, steps: int = 0, rate: float | None = None, started: bool = False
    ) -> float | None:
        """To train a run from that step, at its own `rate` if it has one, and to evaluate it."""
        evaluation = self.evaluation_seconds(arm)
        if steps >= arm.steps:
            return evaluation
        if not (rate := rate or self.rate):
            return None
        start_up = 0 if started else self.start_up_seconds
        return start_up + (arm.steps - steps) / rate + evaluation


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
            pairs = zip(trained, rates, strict=True)
            rest = [a.batch * a.wall_seconds - a.steps / rate for a, rate in pairs]
            self._known[str(arm)] = Pace(
                rate=fmean(rates) if rates else None,
                borrowed=not any((a.arm, a.task) == (arm.name, arm.task) for a in trained),
                start_up_seconds=max(median(rest), 0) if rest else 0,
                snapshot_seconds=self._snapshot_seconds(arm),
                batch=fmean([a.batch for a in trained], rates) if rates else 1,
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


def jobs_at_once(attempts: Sequence[Attempt], since: float) -> float:
    """The mean number at work of late, or 0. Short jobs leave their cores idle much of the time."""
    now, spans = time.time(), []
    for attempt in attempts:
        if attempt.heartbeat and not attempt.stalled_seconds:
            began = attempt.heartbeat - attempt.batch * attempt.wall_seconds
            ended = now if attempt.status == "running" else attempt.heartbeat
            if ended > max(since, now - RECENT_SECONDS):
                spans.append((began, ended, attempt.batch))
    if not spans:
        return 0
    last = max(ended for _, ended, _ in spans)
    first = max(min(began for began, _, _ in spans), now - RECENT_SECONDS)
    worked = sum((ended - max(began, first)) / batch for began, ended, batch in spans)
    # After a wait, as for a look, long jobs soon show how many fit.
    lasting = (batch for began, ended, batch in spans if ended == now > began + LASTING_SECONDS)
    return max(worked / (last - first) if last > first else 0, sum(1 / it for it in lasting))
