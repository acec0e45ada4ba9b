"""Finds what is worth an alert in the files that runs write. It reads no evaluation."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from rltrials.api import plugins
from rltrials.plan.monitoring import Event
from rltrials.report.problems import Problem
from rltrials.storage import curves
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.runs import latest_live_state
from rltrials.study.runs import Run
from rltrials.study.study import Study
from rltrials.watch.alerts.log import Alert
from rltrials.watch.jsonl_reader import JsonlReader

# Someone is waiting at the terminal for these.
INTERACTIVE_JOBS = ("look", "probe")
# A mean of fewer updates says nothing about a trend.
MIN_UPDATES = 5


class AlertDetector:
    """Gives all that holds of the study now. The log drops what it has had before."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._runs = [run for run in study.grid.selected() if run.arm.trained]
        self._arms = {
            str(arm): study.grid.naming.run_hash(arm, None) for arm in study.grid.trained_arms()
        }
        self._rewards: dict[str, _RewardWindows] = {}

    def detect(self) -> Iterator[Alert]:
        """A damaged file costs only its own alerts. Its error comes after all the others."""
        faults = []
        for alerts in (self._problems(), self._milestones(), *map(self._progress, self._runs)):
            try:
                yield from alerts
            except Exception as error:  # noqa: BLE001 (a damaged file's can be of any kind)
                faults.append(error)
        if faults:
            raise faults[0]

    def _problems(self) -> Iterator[Alert]:
        for attempt in read_attempts(self._study.paths, self._study.grid.owners):
            if attempt.job in INTERACTIVE_JOBS:
                continue
            if attempt.status in ("failed", "killed", "diverged"):
                # It looks killed until its supervisor has recorded the cause, which is news too.
                key = f"crash {attempt.log} {attempt.exit_status or ''}".strip()
                yield self._alert("crash", attempt, key)
            elif attempt.stalled_seconds:
                yield self._alert("stall", attempt, f"stall {attempt.log} {attempt.steps}")

    def _alert(self, event: Event, attempt: Attempt, key: str) -> Alert:
        problem = Problem.of(attempt, self._study.paths)
        brief = replace(problem, detail=f"{' '.join(problem.detail.split()):.300}")
        return Alert(event=event, text=str(brief), key=key)

    def _milestones(self) -> Iterator[Alert]:
        """Keyed by arm, so that only the first of its seeds to get somewhere is announced."""
        found = []
        for run in self._runs:
            reached = latest_live_state(run.paths).reached
            for event, wording in plugins.events().items():
                for name, step in reached.get(event, {}).items():
                    what = f"{run.key} {wording.format(name)}"
                    text = f"{what} in training by step {step:,}, a first for its arm."
                    key = f"{event} {self._arms[str(run.arm)]} {name}"
                    found.append((step, Alert(event=event, text=text, key=key)))
        yield from (alert for _, alert in sorted(found, key=lambda pair: pair[0]))

    def _progress(self, run: Run) -> Iterator[Alert]:
        """A run's snapshots, and its first plateau if it is still training."""
        for step in run.arm.snapshots:
            if run.paths.snapshot(step).exists():
                text = f"{run.key} saved its policy at step {step:,} of {run.arm.steps:,}."
                yield Alert(event="checkpoint", text=text, key=f"checkpoint {run.name} {step}")
        if run.paths.snapshot(run.arm.steps).exists():
            return
        width = self._study.plan.alerts.plateau_steps or max(run.arm.steps // 4, 1)
        rewards = self._rewards.setdefault(run.name, _RewardWindows(run.paths.curve, width))
        for (_, before), (end, mean) in pairwise(rewards.means()):
            if mean <= before:
                text = (
                    f"{run.key} may have stopped improving: its training reward averaged "
                    f"{mean:.3g} over steps {end - width:,} to {end:,}, after {before:.3g} before."
                )
                yield Alert(event="plateau", text=text, key=f"plateau {run.name}")
                return


class _RewardWindows:
    """A run's training reward, in windows of equal length."""

    def __init__(self, curve: Path, width: int) -> None:
        self._curve, self._width = JsonlReader(curve, curves.FORMAT), width
        self._step = 0
        self._rewards: dict[int, list[float]] = defaultdict(list)

    def means(self) -> list[tuple[int, float]]:
        """The last step and the mean of each window that is over."""
        for row in self._curve.read():
            if row["step"] > self._step:
                self._step = row["step"]
                if (reward := row.get("return", row.get("reward"))) is not None:
                    self._rewards[-(-self._step // self._width) * self._width].append(reward)
        return [
            (end, fmean(rewards))
            for end, rewards in self._rewards.items()
            if end <= self._step and len(rewards) >= MIN_UPDATES
        ]


def final_alert(study: Study, succeeded: bool, computed: bool) -> Iterator[Alert]:
    """How a workflow ended. Only that of a whole study has verdicts."""
    grid = study.grid
    if succeeded and (stats := study.stats()):
        results = study.summaries.folder
        lines = [f"The study is finished ({study.registration_status}). Results: {results}"]
        lines += [comparison.sentence for comparison in stats.comparisons]
        key = f"finished {study.protocol_file.stem}"
        yield Alert(event="finished", text="\n".join(lines), key=key)
    elif computed or not succeeded:
        runs = study.looks.runs()
        done = sum(grid.evaluation_file(run).exists() for run in runs)
        how = "did what was asked" if succeeded else "stopped unfinished"
        text = f"The workflow {how}, with {done} of {len(runs)} runs done."
        yield Alert(event="finished", text=text, key=f"ended {time.time()}")
