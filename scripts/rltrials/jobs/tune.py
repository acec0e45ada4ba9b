"""A trial of a search, and the choice of its winner."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

from rltrials.errors import Diverged, UserError, warn
from rltrials.jobs.allocation import deadline
from rltrials.jobs.attempt import AttemptRecorder, start_attempts
from rltrials.jobs.batch import batches_of, held, raise_failures
from rltrials.jobs.context import RunContext
from rltrials.jobs.evaluator import Evaluator
from rltrials.jobs.stopping import StopRequest
from rltrials.plan.references import require_ordered
from rltrials.storage.checkpoints import remove_checkpoints
from rltrials.storage.records import job_output, saved_so_far, unfinished
from rltrials.storage.runs import BestTrial, TaskResult, TrialRecord
from rltrials.study.runs import Run
from rltrials.study.search import Search
from rltrials.study.study import Study


def trial(study: Study, name: str, threads: int, gpus: float, *others: str) -> None:
    """With `others`, those trials that can are trained together."""
    stop = StopRequest(deadline())
    with held(study, [name, *others], "trial") as runs:
        due = [tuned for run in runs if (tuned := _with_values(study, run))]
        for batch in batches_of(study, due):
            played, recorders = _train_and_evaluate(study, batch, threads, gpus, stop)
            for run, recorder in zip(batch, recorders, strict=True):
                if recorder.attempt.finished:
                    _finish(study, run, played.get(run.name, []))
            raise_failures(recorders)


def _with_values(study: Study, run: Run) -> Run | None:
    """The run with the learner that it tries, unless it has been scored."""
    from rltrials.jobs.sampler import propose

    search = study.grid.searches[run.arm.name]
    record = _record(search, run)
    if not record.values:  # Saved first, so that a trial resumes with those that it began with.
        earlier = search.results(search.known_to(record.number))
        record.values = propose(search, record.number, earlier)
        record.write(unfinished(run.paths.trial))
    if record.diverged is None:
        return run.with_learner(search.learner(record.values, run.arm.task))
    with job_output(run.paths.trial, record):
        remove_checkpoints(run.paths)
    return None


def _record(search: Search, run: Run) -> TrialRecord:
    empty = TrialRecord(number=search.number(run.seed), seed=run.seed, values={})
    return saved_so_far(run.paths.trial, TrialRecord) or empty


def _finish(study: Study, run: Run, played: list[TaskResult]) -> None:
    search = study.grid.searches[run.arm.name]
    with job_output(run.paths.trial, _record(search, run)) as (record, save):
        record.evaluations, record.diverged = played, not played
        record.score = trial_score(search, played)
        if record.score is not None and search.references:
            low, high = _references(study, search, run)
            record.score = (record.score - low) / (high - low)
        save()
        remove_checkpoints(run.paths)


def winner(study: Study, name: str) -> None:
    search = study.search(name)
    best_trial(search).write(search.winner_file)


def _train_and_evaluate(
    study: Study, runs: Sequence[Run], threads: int, gpus: float, stop: StopRequest
) -> tuple[dict[str, list[TaskResult]], list[AttemptRecorder]]:
    """By name, what each run played that neither diverged nor failed."""
    interval, played, diverged = study.plan.resources.checkpoint_seconds, {}, set()

    def count_as_worst(recorder: AttemptRecorder, error: Diverged, step: int = 0) -> None:
        warn(message := f"The trial counts as the worst. {error}")
        recorder.warn(message)
        recorder.rest()
        diverged.add(recorder)

    with start_attempts(study, runs, "trial", threads, gpus) as (site, recorders):
        pairs = list(zip(runs, recorders, strict=True))
        if contexts := [
            RunContext(run, recorder, interval, stop, 0, partial(count_as_worst, recorder))
            for run, recorder in pairs
            if not run.paths.snapshot(run.arm.steps).exists()
        ]:
            RunContext.train(contexts, site)
        for run, recorder in pairs:
            if recorder in diverged or recorder.attempt.error:
                continue
            recorder.at_work, steps = True, run.arm.steps
            try:
                evaluator = Evaluator(run, study.grid.searches[run.arm.name].evaluation, site)
                played[run.name] = own = evaluator.evaluate(steps, run.paths.snapshot(steps))
                recorder.attempt.evaluation_steps = sum(entry.steps_played for entry in own)
                recorder.rest()
            except Diverged as error:
                count_as_worst(recorder, error)
            except Exception as error:  # noqa: BLE001 (it is raised for that run)
                recorder.fail(error)
    return played, recorders


def _references(study: Study, search: Search, run: Run) -> tuple[float, float]:
    """A baseline plays the trials' own episodes, so that the study's have no say in tuning."""

    def score(end: float | str) -> float:
        if not isinstance(end, str):
            return end
        arm = study.grid.arm(end, run.arm.task)
        baseline = Evaluator(
            Run(arm, search.tuning.seed, run.paths), search.evaluation, study.site()
        )
        return trial_score(search, baseline.evaluate(0, None)) or 0

    low, high = map(score, search.references[task := run.arm.task or ""])
    require_ordered(task, low, high)
    return low, high


def trial_score(search: Search, played: Sequence[TaskResult]) -> float | None:
    """The mean over tasks, unless one of them has no score."""
    scores = [score for entry in played if (score := entry.scores[search.metric]) is not None]
    return fmean(scores) if scores and len(scores) == len(played) else None


def best_trial(search: Search) -> BestTrial:
    if not (best := best_of(search.results(), search.lower_is_better)):
        raise UserError(
            f"No trial of {search.arm} has a score on {search.metric}: see "
            f"{search.files([0])[0]}. If they diverged, narrow the space."
        )
    return best


def best_of(trials: Sequence[TrialRecord], lower_is_better: bool) -> BestTrial | None:
    scored = [
        BestTrial(number=trial.number, values=trial.values, score=trial.score)
        for trial in trials
        if trial.score is not None
    ]
    return (min if lower_is_better else max)(scored, key=lambda trial: trial.score, default=None)
