"""Holds a job's GPUs, runs it in a child, and records how that ended if the child could not."""

import ctypes
import math
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from rltrials.jobs.allocation import deadline
from rltrials.jobs.devices import own_gpus
from rltrials.jobs.processes.job import FAILED, STOPPED, THEN, Job
from rltrials.storage.secrets import blank_secrets

if TYPE_CHECKING:
    from rltrials.storage.attempts import Attempt

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
HANDLED = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)
GRACE_SECONDS = 5
PR_SET_PDEATHSIG = 1


def supervise(
    job: Job, cpu_seconds: float, on_start: Callable[[], None] = lambda: None, waited: float = 0
) -> int:
    """Returns the job's exit status. Its start-up has taken `cpu_seconds` and `waited` so far."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with own_gpus(job.gpus):
        received: list[int] = []
        longest, end = 0.0, deadline() if THEN in job.others else math.inf
        for turn in job.turns():
            began = time.time() - waited
            worker = _start(turn, began, cpu_seconds)
            for number in HANDLED:
                signal.signal(number, partial(_on_signal, worker, received))
            on_start()
            status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
            signal.alarm(0)
            # A script that the time limit cuts short may have to begin again.
            longest = max(longest, time.time() - began)
            if status or received or time.monotonic() + 1.5 * longest > end:
                # The controller finds which runs are left.
                break
            cpu_seconds, waited, on_start = 0, 0, lambda: None
    _blank_log(job)
    if not status and turn != list(job.turns())[-1]:
        return STOPPED
    return _judge(turn, worker, began, -signal.SIGINT if signal.SIGALRM in received else status)


def _start(job: Job, began: float, cpu_seconds: float) -> int:
    """Returns the worker's process number."""
    if worker := os.fork():
        return worker
    if sys.platform == "linux":  # To kill a job's command must kill the job.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    for number in HANDLED:
        signal.signal(number, signal.SIG_DFL)
    from rltrials.jobs.processes.worker import leave, work

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv[1:] = [job.name, *map(str, job.arguments)]
    leave(work(job, began, cpu_seconds))


def _blank_log(job: Job) -> None:
    """It has what a user's code prints outside an attempt, such as when it is imported."""
    with suppress(psutil.Error, OSError):
        for path in (Path(file.path) for file in psutil.Process().open_files() if file.fd == 1):
            if path.is_relative_to(job.paths.study.resolve()):
                blank_secrets(path)


def _on_signal(worker: int, received: list[int], number: int, frame: object) -> None:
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
    from rltrials.jobs.attempt import lost_batch, save_attempt
    from rltrials.jobs.processes.worker import own_attempt, record_failure

    own = {member: own_attempt(member, worker, began) for member in job.members()}
    running = {member: it for member, it in own.items() if it and it.status == "running"}
    attempt = next(iter(running.values()), own.get(job))
    stopped, error = -status in STOP_SIGNALS, _cause(status, attempt)
    if stopped or (attempt and attempt.batch > 1):  # No one run is to blame.
        for member, interrupted in running.items():
            interrupted.status = "interrupted"
            save_attempt(interrupted, member.paths)
        if attempt and not stopped:
            print(f"Warning: {lost_batch(attempt)} {error}", file=sys.stderr)
        return STOPPED if stopped else FAILED
    if (guilty := next(iter(running), job)) in own:
        record_failure(guilty, worker, began, error, f"{error}\n", status)
    print(f"Error: {guilty.paths.name} ({job.name}): {error}", file=sys.stderr)
    return FAILED


def _cause(status: int, attempt: "Attempt | None") -> str:
    from rltrials.errors import signal_name
    from rltrials.storage.attempts import KILLED_IN_STALL

    if status > 0:
        return f"Its process exited with status {status} in the middle of its work."
    if status != -signal.SIGKILL:
        return f"Its process crashed with {signal_name(-status)} ({signal.strsignal(-status)})."
    if attempt and attempt.stalled_seconds:
        return KILLED_IN_STALL
    held = f" It held {attempt.peak_memory_mb:,} MB when last measured." if attempt else ""
    return f"Its process got SIGKILL, which the system sends when it runs out of memory.{held}"
