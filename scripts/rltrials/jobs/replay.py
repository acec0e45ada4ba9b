"""Play a run's first evaluation episode again, to show it in the report."""

import os
from contextlib import closing
from dataclasses import replace
from typing import Any

from rltrials.api.component import Site
from rltrials.api.environment import evaluation_seeds
from rltrials.api.user_code import user_code_errors
from rltrials.errors import UserError, explain, warn
from rltrials.jobs.answer_store import AnswerStore
from rltrials.jobs.attempt import start_attempt
from rltrials.jobs.evaluator import Evaluator
from rltrials.jobs.recordings import VideoRecorder
from rltrials.storage.attempts import Attempt
from rltrials.storage.locks import exclusive
from rltrials.storage.runs import ReplayedEpisode, ReplayRecord
from rltrials.storage.secrets import without_secrets
from rltrials.study.runs import Run
from rltrials.study.study import Study


def replay(study: Study, name: str, threads: int, gpus: float) -> None:
    run = study.run(name)
    output = run.paths.replay(study.grid.evaluation_key)
    with exclusive(run.paths, "replay"):
        if not (output.exists() and ReplayRecord.read(output).final):
            _record(study, run, threads, gpus).write(output)


def _record(study: Study, run: Run, threads: int, gpus: float) -> ReplayRecord:
    record = ReplayRecord(arm=run.arm.name, seed=run.seed)
    if crash := _crash(run):
        warn(f"the report will lack a replay of {run.key}. {crash}")
        record.error = crash
        return record
    # No window is wanted, and SDL would complain of each display that it cannot find.
    for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
        os.environ.setdefault(driver, "dummy")
    if not run.arm.text and (reason := _why_no_clip(study, run)):
        record.no_clip = reason
        return record
    try:
        with start_attempt(study, run, "replay", threads, gpus) as (site, recorder):
            store = AnswerStore(study.grid, run, site, recorder)
            record.final, record.untrained = played = _play(study, run, site, store)
            recorder.attempt.evaluation_steps = sum(one.length for one in played if one)
    except UserError as error:  # An illustration must not cost the report.
        warn(f"the report will lack a replay. {error}")
        cause = error.__cause__  # The attempt's own error adds the run and the log to it.
        record.error = without_secrets(explain(cause) if cause else str(error))
    return record


def _crash(run: Run) -> str | None:
    """A renderer that ends its process would otherwise hold up the report for ever."""
    count = run.paths.attempt_count("replay")
    last = Attempt.read(run.paths.attempt("replay", count)) if count else None
    return last.error if last and last.exit_status else None


def _why_no_clip(study: Study, run: Run) -> str | None:
    """Tried outside an attempt, since an environment that cannot draw here has not crashed."""
    environment: Any = run.arm.environment
    try:
        with user_code_errors("Drawing the first frame"):
            env = environment.make(study.site(), environment.tasks()[0], render_mode="rgb_array")
            with closing(VideoRecorder(env)) as recorder:
                recorder.reset(seed=evaluation_seeds(study.plan.evaluation.seed, 1)[0])
    except UserError as error:
        return without_secrets(str(error))
    return None


def _play(
    study: Study, run: Run, site: Site, store: AnswerStore
) -> tuple[ReplayedEpisode, ReplayedEpisode | None]:
    """The episode after training, and for a text task the one before."""
    settings, learner = study.plan.evaluation, run.arm.learner
    if study.grid.failure(run):
        raise UserError(f"{run.key} failed, so it has no final policy.")
    snapshot = run.paths.snapshot(run.arm.steps) if run.arm.trained else None
    if snapshot and not snapshot.exists():
        raise UserError(f"The final policy, {snapshot.relative_to(run.paths.folder)}, is missing.")
    final = Evaluator(run, settings, site, store).replay(snapshot)
    if not (run.arm.text and learner and learner.baselines()):
        return final, None
    # Played here, since an arm may have another model or other prompts than the plan's baseline.
    baseline = next(iter(learner.baselines().values()))
    seeded = baseline.seeded or settings.actions == "sampled"
    untrained = replace(run, seed=run.seed if seeded else None)
    return final, Evaluator(untrained, settings, site, store).replay(None)
