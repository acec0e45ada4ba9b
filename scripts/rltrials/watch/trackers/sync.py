"""Gives a tracker all that it has not had of each run, in order, and once."""

import pkgutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pydantic import Field

from rltrials.errors import explain
from rltrials.storage import curves
from rltrials.storage.records import Fields
from rltrials.storage.runs import EvaluationRecord, latest_live_state
from rltrials.storage.secrets import without_secrets
from rltrials.study.runs import Run
from rltrials.study.study import Study
from rltrials.watch.jsonl_reader import JsonlReader

# Named by path, since each imports an optional package.
TRACKERS = {
    "tensorboard": "rltrials.watch.trackers.tensorboard:TensorBoardRun",
    "wandb": "rltrials.watch.trackers.wandb:WandbRun",
}
SCREENS_PER_RUN = 50


class SyncState(Fields):
    """What a tracker has had of a run."""

    step: int = 0
    screen_step: int = 0
    evaluation_step: int = 0
    """For a tracker whose steps can only rise: the last one that a score took."""
    snapshots: list[int] = Field(default_factory=list)
    evaluations: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class EvaluationSummary:
    section: str
    """What its tags begin with."""
    scores: Mapping[int, Mapping[str, float]]
    """By the step of the snapshot, and by tag."""
    columns: Sequence[str]
    episodes: Sequence[Sequence[Any]]
    """A row for each episode of the final policy."""


class TrackedRun(Protocol):
    """One run in one tracker.

    It stores `sent` only when that much is safe, and on opening discards whatever came after.
    """

    sent: SyncState

    def log_row(self, step: int, values: Mapping[str, float], screen: Path | None) -> None: ...

    def log_snapshot(self, step: int, folder: Path) -> None: ...

    def log_evaluation(self, summary: EvaluationSummary) -> None: ...

    def flush(self) -> None: ...

    def close(self) -> None: ...


class TrackerSync:
    def __init__(self, study: Study, tracker: str) -> None:
        self._study = study
        self._open = pkgutil.resolve_name(TRACKERS[tracker])
        if tracker == "tensorboard":
            self._open.follow_renamings(study)
        self._waiting = [run.name for run in study.grid.selected()]
        self._open_runs: dict[str, tuple[TrackedRun, JsonlReader]] = {}

    def sync(self, final: bool) -> Iterator[str]:
        """Yields what went wrong. A run that fails is taken up again from its stored cursor."""
        for name in list(self._waiting):
            try:
                self._sync_run(name, final)
            except Exception as error:  # noqa: BLE001 (one run must not hold up the others)
                if name in self._open_runs:
                    with suppress(Exception):  # Its first fault is the one to tell.
                        self._open_runs.pop(name)[0].close()
                yield without_secrets(explain(error))

    def _sync_run(self, name: str, final: bool) -> None:
        grid = self._study.grid
        paths, evaluation = grid.runs[name].paths, grid.evaluation_file(grid.runs[name])
        done = evaluation.exists()
        if not (done or paths.curve.exists()):
            return
        run = self._study.run(name)
        if name not in self._open_runs:
            reader = JsonlReader(paths.curve, curves.FORMAT)
            self._open_runs[name] = self._open(self._study, run), reader
        tracked, curve = self._open_runs[name]
        sent = tracked.sent
        _send_rows(tracked, run, curve)
        for step in run.arm.snapshots if self._study.plan.tracking.checkpoints else ():
            if step not in sent.snapshots and paths.snapshot(step).exists():
                tracked.log_snapshot(step, paths.snapshot(step))
                sent.snapshots.append(step)
        if done and evaluation.name not in sent.evaluations:
            tracked.log_evaluation(_summarize(evaluation, earlier=len(sent.evaluations)))
            sent.evaluations.append(evaluation.name)
        tracked.flush()
        if done or final:
            tracked.close()
            del self._open_runs[name]
            self._waiting.remove(name)


def _send_rows(tracked: TrackedRun, run: Run, curve: JsonlReader) -> None:
    sent, last = tracked.sent, run.arm.steps
    if sent.evaluations:  # The curve was whole by then. It may go on past the budget.
        return
    screen, shown = run.paths.screen, latest_live_state(run.paths).step
    for row in curve.read():
        # A resumed run writes the steps since its checkpoint again.
        if (step := row.pop("step")) <= sent.step:
            continue
        due = not sent.screen_step or step - sent.screen_step >= last / SCREENS_PER_RUN
        show = (
            sent.step < last <= step or (due and sent.screen_step < shown <= step)
        ) and screen.exists()
        values = {f"train/{key}": value for key, value in row.items()}
        tracked.log_row(step, values, screen if show else None)
        sent.step = step
        if show:
            sent.screen_step = step


def _summarize(file: Path, earlier: int) -> EvaluationSummary:
    # Scores under new evaluation settings must not join the curve of the old ones.
    record = EvaluationRecord.read(file)
    section = "self_reported" if record.self_reported else "evaluation"
    if earlier:
        section += f"_{earlier + 1}"
    entries = record.evaluations
    several = len({entry.task for entry in entries}) > 1
    scores: dict[int, dict[str, float]] = defaultdict(dict)
    for entry in entries:
        for metric, score in entry.scores.items():
            if score is not None:
                tag = f"{section}/{metric}/{entry.task}" if several else f"{section}/{metric}"
                scores[entry.step][tag] = score
    if record.failure:
        scores[record.failure.step][f"{section}/failed"] = 1
    last, metrics = max(scores), list(entries[0].scores) if entries else []
    episodes = [
        [entry.task, episode.seed, *(episode.metrics[metric] for metric in metrics)]
        for entry in entries
        if entry.step == last
        for episode in entry.episodes
    ]
    return EvaluationSummary(
        section, dict(sorted(scores.items())), ["task", "episode", *metrics], episodes
    )
