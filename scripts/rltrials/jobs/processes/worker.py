"""The process that does a job's work."""

import atexit
import faulthandler
import gc
import io
import os
import pkgutil
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import NoReturn

from rltrials.errors import Stopped, UserError, explain
from rltrials.jobs.files_read import watch_files
from rltrials.jobs.processes.failures import record_failure, record_recovery
from rltrials.jobs.processes.job import FAILED, FUNCTIONS, STOPPED, Job
from rltrials.jobs.recorder import charge_start_up, for_log
from rltrials.jobs.training.stopping import requeue
from rltrials.storage.instruction_sets import hold_process
from rltrials.storage.plans import FrozenPlan
from rltrials.storage.secrets import without_secrets
from rltrials.study.study import Study


def work(job: Job, began: float, cpu_seconds: float) -> str | int:
    """Returns what to exit with. `cpu_seconds` were spent for the job by other processes."""
    faulthandler.enable()  # A crash in C code then leaves Python's frames in the log.
    if not job.frozen_plan.exists():
        return (
            f"Error: {job.frozen_plan} is missing, so this study was never started. A dry run "
            "starts none. A Snakefile with an `onstart` of its own must call that of the "
            "rltrials module in it: see docs/guides/clusters.md."
        )
    try:
        plan_file = FrozenPlan.read(job.frozen_plan).find_plan(job.frozen_plan)
        watch_files(plan_file.resolve().parent)  # A module may read its data as it is imported.
        study = Study.thaw(job.frozen_plan)
        if job.plays:
            hold_process(study.plan.instruction_set)
        function = pkgutil.resolve_name(FUNCTIONS[job.name])
        charge_start_up(time.time() - began, cpu_seconds + sum(os.times()[:4]))
        function(study, *job.arguments)
        record_recovery(job, began)
    except KeyboardInterrupt:
        return STOPPED
    except Stopped as stop:
        if stop.status == "requeued" and not requeue():
            return "SLURM refused to requeue this job, so its next allocation costs a retry."
        return STOPPED
    except (Exception, SystemExit) as error:  # noqa: BLE001 (whatever it is, the ledger must have it)
        recorded = record_failure(job, os.getpid(), began, explain(error), for_log(error))
        if not (recorded or isinstance(error, UserError | OSError)):
            traceback.print_exc(file=sys.stderr)
        return f"Error: {without_secrets(explain(error))}"
    return 0


def leave(outcome: str | int) -> NoReturn:
    """As `sys.exit` does, without taking the libraries apart, which outlasts a small job."""
    if isinstance(outcome, str):
        print(outcome, file=sys.stderr)
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    buffered = (io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)
    files = (it for it in gc.get_objects() if type(it) in buffered)
    for file in (*files, sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            file.flush()
    os._exit(FAILED if isinstance(outcome, str) else outcome)
