"""A trial of a search, and the choice of its winner."""

import logging

from rltrials.errors import Diverged
from rltrials.jobs.attempt import start_attempt
from rltrials.jobs.training.context import RunContext
from rltrials.jobs.training.stopping import StopRequest, slurm_deadline
from rltrials.jobs.tuning.selection import best_trial, trial_score
from rltrials.plan.references import require_ordered
from rltrials.storage.checkpoints import remove_checkpoints
from rltrials.storage.locks import exclusive
from rltrials.storage.records import job_output
from rltrials.storage.runs import TaskResult, TrialRecord
from rltrials.study.runs import Run
from rltrials.study.search import Search
from rltrials.study.study import Study


def trial(study: Study, name: str, threads: int, gpus: float) -> None:
    from rltrials.jobs.tuning.sampler import propose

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


def winner(study: Study, arm: str) -> None:
    search = study.grid.searches[arm]
    best_trial(search).write(search.winner_file)


def _train_and_evaluate(
    study: Study, search: Search, run: Run, threads: int, gpus: float
) -> list[TaskResult]:
    """Nothing, if training diverged."""
    from rltrials.jobs.evaluation.scoring import Evaluator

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
    from rltrials.jobs.evaluation.scoring import Evaluator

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
