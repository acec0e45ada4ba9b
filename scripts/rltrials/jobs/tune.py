"""A trial of a search, and the choice of its winner."""

import logging
from collections.abc import Sequence
from statistics import fmean

from rltrials.errors import Diverged, UserError
from rltrials.jobs.attempt import start_attempt
from rltrials.jobs.context import RunContext
from rltrials.jobs.evaluator import Evaluator
from rltrials.jobs.stopping import StopRequest, slurm_deadline
from rltrials.plan.references import require_ordered
from rltrials.storage.checkpoints import remove_checkpoints
from rltrials.storage.locks import exclusive
from rltrials.storage.records import job_output
from rltrials.storage.runs import BestTrial, TaskResult, TrialRecord
from rltrials.study.runs import Run
from rltrials.study.search import Search
from rltrials.study.study import Study


def trial(study: Study, name: str, threads: int, gpus: float) -> None:
    from rltrials.jobs.sampler import propose

    run = study.run(name)
    search = study.grid.searches[run.arm.name]
    number = search.number(run.seed)
    empty = TrialRecord(number=number, seed=run.seed, values={})
    with exclusive(run.paths, "trial"), job_output(run.paths.trial, empty) as (record, save):
        if not record.values:  # Saved first, so that a trial resumes with those that it began with.
            record.values = propose(search, number, search.results(search.known_to(number)))
            save()
        if record.diverged is None:
            run = run.with_learner(search.learner(record.values, run.arm.task))
            played = _train_and_evaluate(study, search, run, threads, gpus)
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
    study: Study, search: Search, run: Run, threads: int, gpus: float
) -> list[TaskResult]:
    """Nothing, if training diverged."""
    snapshot, interval = run.paths.snapshot(run.arm.steps), study.plan.resources.checkpoint_seconds
    with start_attempt(study, run, "trial", threads, gpus) as (site, recorder):
        try:
            if not snapshot.exists():
                RunContext(run, recorder, interval, StopRequest(slurm_deadline())).train(site)
            played = Evaluator(run, search.evaluation, site).evaluate(run.arm.steps, snapshot)
        except Diverged as error:
            logging.getLogger(__name__).warning("The trial counts as the worst. %s", error)
            return []
        recorder.attempt.evaluation_steps = sum(entry.steps_played for entry in played)
    return played


def _references(study: Study, search: Search, run: Run) -> tuple[float, float]:
    """A baseline plays the trials' own episodes, so that the study's have no say in tuning."""

    def score(end: float | str) -> float:
        if not isinstance(end, str):
            return end
        (arm,) = (arm for arm in study.grid.by_task[end] if arm.task == run.arm.task)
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
