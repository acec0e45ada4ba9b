"""Holds a job's GPUs, runs it in a child, and records how that ended if the child could not."""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil

from rltrials.jobs.devices import lease_folder, lease_gpus, local_pool
from rltrials.jobs.processes.job import FAILED, STOPPED, Job
from rltrials.storage.secrets import blank_secrets

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GRACE_SECONDS = 5
PR_SET_PDEATHSIG = 1


def supervise(
    job: Job, cpu_seconds: float, on_start: Callable[[], None] = lambda: None, waited: float = 0
) -> int:
    """Returns the job's exit status. Its start-up has taken `cpu_seconds` and `waited` so far."""
    pool = local_pool()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with nullcontext() if pool is None else lease_gpus(pool, job.gpus, lease_folder()):
        began = time.time() - waited
        if not (worker := os.fork()):
            if sys.platform == "linux":  # To kill a job's command must kill the job.
                ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            from rltrials.jobs.processes.worker import leave, work

            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.argv[1:] = [job.name, *map(str, job.arguments)]
            leave(work(job, began, cpu_seconds))
        received: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
            signal.signal(number, lambda number, _: _on_signal(worker, number, received))
        on_start()
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        signal.alarm(0)
    _blank_log(job)
    return _judge(job, worker, began, -signal.SIGINT if signal.SIGALRM in received else status)


def _blank_log(job: Job) -> None:
    """It has what a user's code prints outside an attempt, such as when it is imported."""
    with suppress(psutil.Error, OSError):
        for path in (Path(file.path) for file in psutil.Process().open_files() if file.fd == 1):
            if path.is_relative_to(job.paths.study.resolve()):
                blank_secrets(path)


def _on_signal(worker: int, number: int, received: list[int]) -> None:
    """The terminal sends Ctrl-C to the worker too, but one that hangs in C code ignores it."""
    received.append(number)
    if number != signal.SIGINT:
        with suppress(ProcessLookupError):
            os.kill(worker, signal.SIGKILL if number == signal.SIGALRM else number)
    elif received.count(number) == 2:
        signal.alarm(GRACE_SECONDS)


def _judge(job: Job, worker: int, began: float, status: int) -> int:
    if status in (0, FAILED, STOPPED):
        return status
    # Only now, since a Mac cannot fork a process that has loaded numerical libraries.
    from rltrials.errors import signal_name
    from rltrials.jobs.attempt import save_attempt
    from rltrials.jobs.processes.worker import own_attempt, record_failure

    attempt = own_attempt(job, worker, began)
    if -status in STOP_SIGNALS:
        if attempt and attempt.status == "running":
            attempt.status = "interrupted"
            save_attempt(attempt, job.paths)
        return STOPPED
    if status > 0:
        error = f"Its process exited with status {status} in the middle of its work."
    elif status == -signal.SIGKILL:
        error = "Its process got SIGKILL, which the system sends when it runs out of memory."
        error += f" It held {attempt.peak_memory_mb:,} MB when last measured." if attempt else ""
    else:
        error = f"Its process crashed with {signal_name(-status)} ({signal.strsignal(-status)})."
    record_failure(job, worker, began, error, f"{error}\n", status)
    print(f"Error: {job.paths.name} ({job.name}): {error}", file=sys.stderr)
    return FAILED
