"""How far each run has come, and which jobs need attention."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rltrials.storage.attempts import SUMMARY_JOB, Attempt, read_attempts
from rltrials.storage.checkpoints import checkpoint_steps
from rltrials.storage.problems import Problem
from rltrials.storage.runs import Failure
from rltrials.study.arms import Run
from rltrials.study.grid import Grid
from rltrials.study.looks import Looks
from rltrials.watch.pace import Pace, Paces


@dataclass(frozen=True)
class RunStatus:
    run: Run
    state: str
    """`waiting`, `running`, `stalled`, `done`, `failed` at last, or the cause of `failure`."""
    last: Attempt | None
    """The newest attempt."""
    steps: int
    rate: float | None
    """Training steps per second."""
    seconds_left: float | None
    pace: Pace
    log: Path | None
    failure: Failure | None
    """Why the run counts as failed, and scores the floor."""

    @property
    def finished(self) -> bool:
        return self.state == "done" or self.failure is not None


def study_status(grid: Grid, records: Sequence[Attempt] | None = None) -> list[RunStatus]:
    """Trials come first. `records` are the study's attempts, if the caller has read them."""
    runs = _with_sources(Looks(grid).selected())
    arms = {str(run.arm) for run in runs}
    trials = [trial for trial in grid.trials.values() if str(trial.arm) in arms]
    key = grid.evaluation_key
    attempts = [
        attempt
        for attempt in (read_attempts(grid.paths) if records is None else records)
        if (attempt.run in grid.runs or attempt.run in grid.trials)
        and (attempt.job in ("train", "trial") or _may_evaluate(attempt, key))
    ]
    by_run = defaultdict(list)
    for attempt in attempts:
        by_run[attempt.run].append(attempt)
    pace = Paces(grid, attempts)
    return [_status(grid, run, by_run[run.name], pace.of(run.arm)) for run in trials + runs]


def _may_evaluate(attempt: Attempt, key: str) -> bool:
    """One that failed before it could read the plan names no evaluation."""
    return attempt.job == "evaluate" and attempt.evaluation in (key, None)


def _with_sources(runs: list[Run]) -> list[Run]:
    """A run that is left out, or whose arm a look has closed, still trains if another needs it."""
    shown = {run.name: run for run in runs}
    for run in runs:
        while run.source and not run.source.paths.trained.exists():
            run = shown.setdefault(run.source.name, run.source)
    return list(shown.values())


def share_trained(statuses: Sequence[RunStatus]) -> float:
    budget = sum(status.run.arm.steps for status in statuses)
    return sum(status.steps for status in statuses) / max(budget, 1)


def current_problems(
    grid: Grid, statuses: Sequence[RunStatus], attempts: Sequence[Attempt]
) -> list[Problem]:
    """Of each job that has stalled, or whose last attempt failed or was killed."""
    inputs = {grid.paths.preparation(key).name for key in grid.recipes()}
    key = grid.evaluation_key
    to_replay = {run.name for run in grid.replayed() if not run.paths.replay(key).exists()}
    # A later report shows that the plan no longer has the figure that failed.
    report = grid.paths.summaries(grid.plan.exploratory).report
    reported = report.stat().st_mtime if report.exists() else 0
    others = {
        attempt.run: attempt
        for attempt in attempts
        if attempt.run in inputs
        or (attempt.job == SUMMARY_JOB and attempt.started > reported)
        or (attempt.job == "replay" and attempt.run in to_replay)
    }
    unfinished = [status.last for status in statuses if status.last and not status.finished]
    return [
        Problem.of(attempt, grid.paths)
        for attempt in (*unfinished, *others.values())
        if attempt.status in ("failed", "killed") or attempt.stalled_seconds
    ]


def _status(grid: Grid, run: Run, attempts: Sequence[Attempt], pace: Pace) -> RunStatus:
    running = [attempt for attempt in attempts if attempt.status == "running"]
    last = (running or attempts)[-1] if attempts else None
    failure = grid.failure(run)
    state: str
    if failure:
        state = failure.cause
    elif grid.evaluation_file(run).exists():
        state = "done"
    elif last and last.stalled_seconds:
        state = "stalled"
    else:
        state = last.status if last and last.status in ("running", "failed") else "waiting"

    if failure or state == "done" or run.paths.snapshot(run.arm.steps).exists():
        steps = run.arm.steps
    elif running and running[-1].first_step is not None:
        steps = running[-1].first_step + running[-1].steps
    else:
        steps = checkpoint_steps(run.paths)

    rates = [attempt.steps_per_second for attempt in attempts if attempt.steps_per_second]
    rate = rates[-1] if rates else None
    left: float | None = 0.0
    if state != "done" and not failure:
        training = any(attempt.job != "evaluate" for attempt in running)
        evaluating = sum(a.wall_seconds for a in running if a.job == "evaluate")
        left = pace.seconds(run.arm, steps, rate, training)
        left = left and max(left - evaluating, 0)
    log = grid.paths.folder / last.log if last else None
    return RunStatus(run, state, last, steps, rate, left, pace, log, failure)
