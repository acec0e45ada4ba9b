"""Finds what is worth an alert in the files that runs write. It reads no evaluation."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from rltrials.environments.registry import ENVIRONMENT_EVENTS
from rltrials.monitoring.alerts.log import Alert
from rltrials.plan.grid import Run
from rltrials.plan.study import Study
from rltrials.settings.base import digest
from rltrials.storage import curves
from rltrials.storage.attempts import read_attempts
from rltrials.storage.jsonl_reader import JsonlReader
from rltrials.storage.live_state import latest_live_state

# Someone is waiting at the terminal for these.
BY_HAND = ("look", "probe")
# A mean of fewer updates says nothing about a trend.
LEAST_UPDATES = 5


class AlertDetector:
    """Gives all that holds of the study now. The log drops what it has had before."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._runs = [run for run in study.grid.selected() if run.arm.trained]
        self._arms = {
            name: digest([name, study.grid.identity(arm)]) for name, arm in study.grid.arms.items()
        }
        self._trends: dict[str, _Trend] = {}

    def detect(self) -> Iterator[Alert]:
        """A damaged file costs only its own alerts. Its error comes after all the others."""
        faults: list[Exception] = []
        with _noted(faults):
            yield from self._crashes()
        gains = [gain for run in self._runs for gain in self._gains(run)]
        yield from (alert for _, alert in sorted(gains, key=lambda gain: gain[0]))
        for run in self._runs:
            with _noted(faults):
                yield from self._checkpoints(run)
                if not run.paths.snapshot(run.arm.steps).exists():
                    yield from self._plateau(run)
        if faults:
            raise faults[0]

    def _checkpoints(self, run: Run) -> Iterator[Alert]:
        for step in run.arm.snapshots:
            if run.paths.snapshot(step).exists():
                text = f"{run.key} saved its policy at step {step:,} of {run.arm.steps:,}."
                yield Alert(event="checkpoint", text=text, key=f"checkpoint {run.name} {step}")

    def _crashes(self) -> Iterator[Alert]:
        for attempt in read_attempts(self._study.paths):
            if attempt.status in ("failed", "killed") and attempt.job not in BY_HAND:
                what = f"{attempt.run} ({attempt.job}, attempt {attempt.attempt})"
                if attempt.status == "failed":
                    how = f"failed: {' '.join((attempt.error or '').split()):.300}"
                else:
                    how = "was killed: by hand, or by a limit on memory or time."
                text = f"{what} {how} Log: {self._study.paths.folder / attempt.log}"
                yield Alert(event="crash", text=text, key=f"crash {attempt.log}")

    def _gains(self, run: Run) -> Iterator[tuple[int, Alert]]:
        """Keyed by arm, so that only the first of its seeds to get somewhere is announced."""
        reached = latest_live_state(run.paths).reached
        for event, wording in ENVIRONMENT_EVENTS.items():
            for name, step in reached.get(event, {}).items():
                text = (
                    f"{run.key} {wording.format(name)} in training by step {step:,}, "
                    "a first for its arm."
                )
                key = f"{event} {self._arms[run.arm.name]} {name}"
                yield step, Alert(event=event, text=text, key=key)

    def _plateau(self, run: Run) -> Iterator[Alert]:
        stretch = self._study.plan.alerts.plateau_steps or max(run.arm.steps // 4, 1)
        trend = self._trends.setdefault(run.name, _Trend(run.paths.curve, stretch))
        best = None
        for end, mean in trend.means():
            if best is not None and mean <= best:
                text = (
                    f"{run.key} may have stopped improving: its training reward averaged "
                    f"{mean:.3g} over steps {end - stretch:,} to {end:,}, after {best:.3g} before."
                )
                yield Alert(event="plateau", text=text, key=f"plateau {run.name}")
                return
            best = mean


class _Trend:
    """A run's training reward, in stretches of equal length."""

    def __init__(self, curve: Path, stretch: int) -> None:
        self._curve, self._stretch = JsonlReader(curve, curves.FORMAT), stretch
        self._step = 0
        self._rewards: dict[int, list[float]] = defaultdict(list)

    def means(self) -> list[tuple[int, float]]:
        """The last step and the mean of each stretch that is over."""
        for row in self._curve.read():
            if row["step"] > self._step:
                self._step = row["step"]
                if (reward := row.get("return", row.get("reward"))) is not None:
                    self._rewards[-(-self._step // self._stretch) * self._stretch].append(reward)
        return [
            (end, fmean(rewards))
            for end, rewards in self._rewards.items()
            if end <= self._step and len(rewards) >= LEAST_UPDATES
        ]


def ending(study: Study, succeeded: bool, computed: bool) -> Iterator[Alert]:
    """How a workflow ended. Only that of a whole study has verdicts."""
    grid = study.grid
    if succeeded and (stats := study.stats()):
        verdicts = [comparison.sentence for comparison in stats.comparisons]
        lines = [
            f"The study is finished ({study.registration_status}). "
            f"Results: {study.summaries.folder}",
            *verdicts,
        ]
        key = f"finished {study.protocol_file.stem}"
        yield Alert(event="finished", text="\n".join(lines), key=key)
    elif computed or not succeeded:
        done = sum(grid.evaluation_file(run).exists() for run in grid.runs.values())
        how = "did what was asked" if succeeded else "stopped unfinished"
        text = f"The workflow {how}, with {done} of {len(grid.runs)} runs done."
        yield Alert(event="finished", text=text, key=f"ended {time.time()}")


@contextmanager
def _noted(faults: list[Exception]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 (a damaged file's can be of any kind)
        faults.append(error)
