"""Puts a job's end into the ledger where no attempt of its own could."""

import os
import socket
import time
from contextlib import suppress

from rltrials.errors import UserError, signal_name
from rltrials.jobs.processes.job import Job
from rltrials.jobs.recorder import AttemptRecorder, save_attempt
from rltrials.storage.attempts import SUMMARY_JOB, Attempt
from rltrials.storage.locks import lock
from rltrials.storage.secrets import without_secrets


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
