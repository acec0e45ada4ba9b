"""The process that does a job's work, and puts its end into the ledger where no attempt could."""

import atexit
import faulthandler
import gc
import io
import os
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import NoReturn

from rltrials.errors import Stopped, UserError, explain, signal_name
from rltrials.jobs.allocation import requeue
from rltrials.jobs.attempt import AttemptRecorder, save_attempt
from rltrials.jobs.logs import for_log
from rltrials.jobs.meter import charge_start_up
from rltrials.jobs.processes.job import FAILED, STOPPED, Job
from rltrials.provenance.machine import hold_process
from rltrials.storage.attempts import SUMMARY_JOB, Attempt
from rltrials.storage.locks import lock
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
        runs = [member.target for member in job.members() if job.plays]
        study = Study.thaw(job.frozen_plan, runs=runs)
        if job.plays:
            hold_process(study.plan.instruction_set)
        function = job.function
        charge_start_up(time.time() - began, cpu_seconds + sum(os.times()[:4]))
        function(study, *job.arguments)
        record_recovery(job, began)
    except KeyboardInterrupt:
        return STOPPED
    except Stopped as stop:
        if stop.status == "requeued":
            requeue()
        return STOPPED
    except (Exception, SystemExit) as error:  # noqa: BLE001 (whatever it is, the ledger must have it)
        # Of several runs, one that is at fault has recorded that itself, or will once it is alone.
        recorded = job.others or record_failure(
            job, os.getpid(), began, explain(error), for_log(error)
        )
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


def own_attempt(job: Job, process: int, began: float) -> Attempt | None:
    """The newest attempt at the job, if this process made it."""
    name = _name(job)
    with suppress(OSError, UserError):
        last = Attempt.read(job.paths.attempt(name, job.paths.attempt_count(name)))
        if (last.host, last.process) == (socket.gethostname(), process) and last.started >= began:
            return last
    return None


def record_failure(
    job: Job, process: int, began: float, error: str, log: str, status: int | None = None
) -> bool:
    """Returns whether the ledger has it, which a full disk can prevent."""
    attempt = own_attempt(job, process, began)
    if attempt and attempt.status == "failed":
        return True
    with suppress(OSError, UserError):
        if held := lock(job.paths.lock(_name(job))):
            with held:
                if not (attempt and attempt.status == "running"):
                    attempt = _new_attempt(job, began, after=attempt)
                attempt.status, attempt.error, attempt.exit_status = "failed", error, status
                attempt.signal = signal_name(-status) if status and status < 0 else None
                attempt.process = process
                save_attempt(attempt, job.paths)
                with (job.paths.study / attempt.log).open("a", encoding="utf-8") as file:
                    file.write(without_secrets(log))
                return True
    return False


def record_recovery(job: Job, began: float) -> None:
    """A summary has attempts only once it has failed, and then one that shows it to be well."""
    count = job.paths.attempt_count(SUMMARY_JOB) if job.is_summary else 0
    if count and Attempt.read(job.paths.attempt(SUMMARY_JOB, count)).status == "failed":
        attempt = _new_attempt(job, began)
        attempt.status = "done"
        save_attempt(attempt, job.paths)


def _name(job: Job) -> str:
    return SUMMARY_JOB if job.is_summary else job.name


def _new_attempt(job: Job, began: float, after: Attempt | None = None) -> Attempt:
    """With the job's time, less what the attempt that it comes `after` has counted."""
    key = job.paths.key if job.plays else None
    attempt = AttemptRecorder(job.paths, _name(job), key, job.threads).attempt
    wall, cpu = (after.wall_seconds, after.cpu_seconds) if after else (0, 0)
    attempt.wall_seconds = round(max(time.time() - began - wall, 0), 2)
    attempt.cpu_seconds = round(max(sum(os.times()[:4]) - cpu, 0), 2)
    return attempt
