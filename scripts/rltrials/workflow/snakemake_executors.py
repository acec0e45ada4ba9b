"""Mends what Snakemake's executors for clusters leave undone. Like the adapter, it uses the inside.

They lose track of some jobs, give up at a site's limit of jobs, and may pass on no variables.
"""

import getpass
import os
import re
import shlex
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any

from rltrials.errors import warn_once
from rltrials.jobs.allocation import DEADLINE
from rltrials.provenance.machine import command_output
from rltrials.storage.secrets import find_secrets

Executor = Any
States = Mapping[str, str] | None
"""By a job's number. None if the scheduler did not answer."""

# A job that SLURM requeues has one of its three only for a moment. Grid Engine's `Eqw` never began.
ENDED = ("PREEMPTED", "NODE_FAIL", "CANCELLED", "Eqw")
POLLS_ENDED, POLLS_MISSING = 2, 6
_OF_THIS_MACHINE = re.compile(
    r"(SLURM|SBATCH|PBS|SGE|LSB|JOB|SSH)_.*|HOSTNAME|TMPDIR|XDG_RUNTIME_DIR|DISPLAY|(OLD)?PWD|_"
)


def pass_on_variables(executor: Executor) -> None:
    """Give each job its deadline, and those of our variables that the scheduler does not export.

    They are in a file, since all users see a job's command. No secret is, as a kill leaves it.
    """
    lines = [f"export {DEADLINE}=$(($(date +%s) + 60 * RLTRIALS_MINUTES))"]
    for name, value in os.environ.items():
        if name == "PATH":
            lines.append(f'export PATH={shlex.quote(value)}:"$PATH"')
        elif name.isidentifier() and not (
            _OF_THIS_MACHINE.fullmatch(name) or find_secrets({name: value})
        ):
            lines.append(f'[ "${{{name}+set}}" ] || export {name}={shlex.quote(value)}')
    file = Path(executor.tmpdir, "variables.sh")  # Only its owner may open that folder.
    file.write_bytes(os.fsencode("\n".join(lines)))
    theirs = executor.get_job_exec_prefix

    def prefix(job: Any) -> str:
        # The rules of a module's importer need have no limit.
        ours = f"RLTRIALS_MINUTES={job.resources.get('runtime') or 10**6}"
        return " && ".join(filter(None, [theirs(job), ours, f". {shlex.quote(str(file))}"]))

    executor.get_job_exec_prefix = prefix


def mend_slurm(executor: Executor) -> None:
    import snakemake_executor_plugin_slurm as plugin

    query, check = plugin.query_job_status, executor.check_active_jobs
    latest: list[States] = [None]

    async def remember(*arguments: Any) -> Any:
        latest[0], _ = answer = await query(*arguments)
        return answer

    async def check_active_jobs(jobs: list[Any]) -> AsyncIterator[Any]:
        going = [job async for job in check(jobs)]
        # After a query that failed, the plugin forgets all its jobs.
        for job in jobs if latest[0] is None else going:
            yield job

    plugin.query_job_status, executor.check_active_jobs = remember, check_active_jobs
    _end_lost_jobs(executor, lambda: latest[0])
    _wait_at_limit(executor)


def mend_qsub(executor: Executor) -> None:
    """`cluster-generic` waits for a file, which a job that is killed never writes."""
    _end_lost_jobs(executor, lambda: qstat_states(command_output("qstat")))


def qstat_states(table: str | None) -> States:
    """PBS and Grid Engine both print the state in the fifth column. Torque lists finished jobs."""
    if table is None:
        return None
    rows = re.findall(r"^\s*(\d+)\S*(?:[ \t]+\S+){3}[ \t]+(\S+)", table, re.MULTILINE)
    return {job: state for job, state in rows if state != "C"}


class LostJobs:
    """Tells which of a workflow's jobs will never end by themselves."""

    FORGOTTEN = "forgotten"

    def __init__(self) -> None:
        self._polls: Counter[str] = Counter()

    def state(self, job: str, states: States) -> str | None:
        """How a job was lost, or None to go on waiting."""
        if states is None:
            return None
        # An array's pending tasks are listed under its own number, and PBS adds its server's name.
        number = re.split(r"[_.]", job)[0]
        listed = states.get(job) or next(
            (state for key, state in states.items() if key.split("_")[0] == number), None
        )
        state = listed.split()[0] if listed else self.FORGOTTEN  # `sacct` says `CANCELLED by USER`.
        self._polls[job] = self._polls[job] + 1 if state in (*ENDED, self.FORGOTTEN) else 0
        return state if self._polls[job] >= (POLLS_ENDED if listed else POLLS_MISSING) else None


def _end_lost_jobs(executor: Executor, query: Callable[[], States]) -> None:
    lost, check = LostJobs(), executor.check_active_jobs

    async def check_active_jobs(jobs: list[Any]) -> AsyncIterator[Any]:
        going = [job async for job in check(jobs)]
        states = query() if going else None
        for job in going:
            number = re.sub(r"^Your job (\d+).*", r"\1", job.external_jobid)  # Without `-terse`.
            state = lost.state(number, states)
            if state is None:
                yield job
            elif state == lost.FORGOTTEN and _has_finished(job.job):
                executor.report_job_success(job)
            else:
                if state == "PREEMPTED":  # It is not the job's fault, so it costs no retry.
                    job.job.attempt -= 1
                executor.report_job_error(job, msg=f"The cluster's job {number} is {state}. ")

    executor.check_active_jobs = check_active_jobs


def _has_finished(job: Any) -> bool:
    """Another rule's output may be half written, and a batch's job names only its first run's."""
    if job.is_group() or not job.output or job.params.get("others"):
        return False
    return all(file.is_flagged("kept") and Path(file).exists() for file in job.output)


def _wait_at_limit(executor: Executor) -> None:
    """A job that finds the user's share of the queue full waits, as do all behind it."""
    submit, report, cancel = (
        executor.run_job,
        executor._report_job_error_threadsafe,
        executor.cancel,
    )
    cancelled, refused, idle = threading.Event(), set(), set()

    def note_refusal(info: Any, message: str) -> None:
        if "MaxSubmit" not in message:
            return report(info, message)
        # A wrong or spent account has a limit of 0. Once, the last job may just have ended.
        own = command_output("squeue", "--noheader", "--user", getpass.getuser(), "--format", "%i")
        if own != "" or "PerAccount" in message:
            idle.discard(info.job)
        elif info.job in idle:
            return report(info, f"{message}\nYou have no other job, so check the `account`.")
        else:
            idle.add(info.job)
        return refused.add(info.job)

    def run_job(job: Any) -> None:
        while not cancelled.is_set():
            submit(job)
            if job not in refused:
                idle.discard(job)
                return
            refused.remove(job)
            warn_once(
                "SLURM accepts no more of your jobs for now, so the others wait here. With a lower "
                "`--jobs`, the runs go in fewer and larger batches."
            )
            cancelled.wait(executor.next_seconds_between_status_checks)

    def cancel_all() -> None:
        cancelled.set()
        cancel()

    executor.run_job, executor.cancel = run_job, cancel_all
    executor._report_job_error_threadsafe = note_refusal
