"""Begin an attempt at a costly job, on the device that it is due."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rltrials.api.component import Site
from rltrials.jobs.files_read import files_read, opened_by_user, watch_files
from rltrials.jobs.recorder import AttemptRecorder
from rltrials.jobs.training.devices import claim_device, device_for, gpu_name
from rltrials.jobs.training.gpu_leases import local_pool
from rltrials.storage.attempts import Attempt
from rltrials.storage.paths import registration_file
from rltrials.study.runs import Run
from rltrials.study.study import Study


@contextmanager
def start_attempt(
    study: Study, run: Run, job: str, threads: int, gpus: float = 0
) -> Iterator[tuple[Site, AttemptRecorder]]:
    """The job gets the plan's GPUs, or more if it was granted more. The caller has leased them."""
    plan = study.plan
    stage = "train" if job in ("train", "trial", "probe") else "evaluate"
    if local_pool() is None and not (gpus or plan.gpus(stage)):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Not every cluster hides those of other jobs.
    learner = run.arm.learner if run.arm.needs_device(stage) else None
    gpus = max(gpus, plan.gpus(stage)) if learner else 0
    if (pool := local_pool()) is not None and plan.device in ("cpu", "mps"):
        gpus = min(gpus, len(pool))
    if learner and plan.device == "mps":  # Which nobody hands out, and which counts all the same.
        gpus = gpus or 1
    with ExitStack() as stack:
        stall_seconds = plan.alerts.stall_seconds
        recorder = AttemptRecorder(run.paths, job, run.key, threads, gpus, stall_seconds)
        recorder.attempt.evaluation = study.grid.evaluation_key if job == "evaluate" else None
        recorder.attempt.settings = study.grid.naming.settings_key(run.arm)
        attempt = stack.enter_context(recorder.running())
        watch_files(study.grid.plan_folder)
        stack.callback(_note_files, study, attempt)
        attempt.device = device = device_for(plan.device, gpus) if learner else "cpu"
        # A script brings its own libraries, so our torch need not see the device.
        external = learner and stage == "train" and learner.is_external()
        if (
            accelerator := gpu_name(device)
            if external
            else claim_device(device, plan.deterministic)
        ):
            attempt.hardware += f" + {accelerator}"
        yield study.site(device, threads, gpus), recorder


def _note_files(study: Study, attempt: Attempt) -> None:
    plan_file = study.plan_file
    ours = (study.paths.folder, plan_file, registration_file(plan_file, study.plan.study))
    attempt.files_read = files_read(apart_from=ours)
    own = [name for name in attempt.files_read if opened_by_user(name)]
    named = study.grid.data.get("data_files", {})
    attempt.unhashed = [name for name in own if name not in named]
