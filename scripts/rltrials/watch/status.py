"""How far each run has come, and which jobs need attention."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rltrials.report.problems import Problem
from rltrials.storage.attempts import SUMMARY_JOB, Attempt, read_attempts
from rltrials.storage.checkpoints import checkpoint_steps
from rltrials.storage.locks import is_held
from rltrials.storage.paths import StudyPaths
from rltrials.storage.runs import Failure
from rltrials.study.grid import Grid
from rltrials.study.looks import Looks
from rltrials.study.outline import modified
from rltrials.study.runs import Run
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
    job_seconds: float | None
    """Its share of `seconds_left`, which it spends together with its batch."""
    process: tuple[str, int | None] | None
    """The host and the process of the batch that it is training in now, if any."""

    @property
    def finished(self) -> bool:
        return self.state == "done" or self.failure is not None


def workflow_began(study: StudyPaths) -> float | None:
    """When the one that is running took its lock, by the clock of the file system."""
    return modified(study.controller_lock) / 1e9 if is_held(study.controller_lock) else None


def _is_queued_again(attempt: Attempt, study: StudyPaths) -> bool:
    """Whether it had ended before the running workflow began, which will therefore repeat it."""
    record = study.run(attempt.run).attempt(attempt.job, attempt.attempt)
    return modified(record) / 1e9 < (workflow_began(study) or 0)


def study_status(grid: Grid, records: Sequence[Attempt] | None = None) -> list[RunStatus]:
    """Trials come first. `records` are the study's attempts, if the caller has read them."""
    runs = _with_sources(Looks(grid).selected())
    arms = {str(run.arm) for run in runs}
    trials = [trial for trial in grid.trials.values() if str(trial.arm) in arms]
    key = grid.evaluation_key
    attempts = [
        attempt
        for attempt in (read_attempts(grid.paths, grid.owners) if records is None else records)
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
    """Of each job that has stalled, or that failed or was killed and is not queued again."""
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
        if attempt.stalled_seconds
        or (attempt.status in ("failed", "killed") and not _is_queued_again(attempt, grid.paths))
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
    elif last and last.status == "failed" and not _is_queued_again(last, grid.paths):
        state = "failed"
    else:
        state = "running" if running else "waiting"

    if failure or state == "done" or run.paths.snapshot(run.arm.steps).exists():
        steps = run.arm.steps
    elif running and running[-1].first_step is not None:
        steps = running[-1].first_step + running[-1].steps
    else:
        steps = checkpoint_steps(run.paths)

    timed = next((attempt for attempt in reversed(attempts) if attempt.steps_per_second), None)
    rate = timed.steps_per_second if timed else None
    left: float | None = 0.0
    if state != "done" and not failure:
        training = any(attempt.job != "evaluate" for attempt in running)
        evaluating = sum(a.wall_seconds for a in running if a.job == "evaluate")
        left = pace.seconds(run.arm, steps, rate, training)
        left = left and max(left - evaluating, 0)
    log = grid.paths.folder / last.log if last else None
    batch = next((attempt for attempt in running if attempt.batch > 1), None)
    sized = running[-1] if running else timed
    share = pace.share(run.arm, left, sized.batch if sized else None)
    process = (batch.host, batch.process) if batch else None
    return RunStatus(run, state, last, steps, rate, left, pace, log, failure, share, process)
