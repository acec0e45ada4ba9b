"""Local jobs keep within the machine, and lost SLURM jobs are found."""

import asyncio
import os
import sys
from unittest import mock

import pytest
from snakemake.io import IOFile, flag

from rltrials.errors import DEPLOYMENT, UserError, require_extra
from rltrials.jobs import attempt
from rltrials.storage.attempts import read_attempts
from rltrials.workflow.machine import jobs_that_fit, keep_awake, local_gpus, memory_mb
from rltrials.workflow.snakemake_executors import LostJobs, mend_qsub, mend_slurm, qstat_states


def test_memory_and_shares_of_gpus_bound_the_jobs_that_fit(lab, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(9), raising=False)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")
    assert memory_mb() == 1048

    def fit(gpus, **train):
        return jobs_that_fit(lab.grid(resources={"train": train}).plan, gpus)

    assert (fit(0, mem_mb=500), fit(2, mem_mb=10, gpu=0.25), fit(5, mem_mb=10, gpu=2)) == (2, 8, 2)
    assert fit(0, mem_mb=10) == (9 if sys.platform == "linux" else 64)
    with pytest.raises(UserError, match="whole number of GPUs, or a share of one"):
        fit(2, gpu=1.5)


def test_a_mac_is_told_of_its_own_gpu_and_its_time_there_counts(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        with pytest.raises(UserError, match="device=mps"):
            local_gpus(lab.grid(device="cuda").plan, None)
    monkeypatch.setattr(attempt, "claim_device", lambda *_: "Apple GPU")
    study = lab.study(device="mps")
    with attempt.start_attempt(study, next(iter(study.grid.runs.values())), "train", 1):
        pass
    (recorded,) = read_attempts(study.paths)
    assert (recorded.gpus, recorded.gpu_seconds) == (1, recorded.wall_seconds)


def test_under_conda_a_missing_package_is_not_sent_to_pip(monkeypatch):
    monkeypatch.setenv(DEPLOYMENT, "conda")
    with pytest.raises(UserError, match=r"Add absent to a copy of .*`resources.conda`"):
        require_extra("absent", "This")


@pytest.mark.parametrize(
    ("polls", "lost"),
    [
        (["RUNNING", "PREEMPTED", "PREEMPTED"], "PREEMPTED"),
        (["NODE_FAIL", "NODE_FAIL"], "NODE_FAIL"),
        (["CANCELLED by 0", "CANCELLED by 0"], "CANCELLED"),
        (["RUNNING", *[""] * 6], LostJobs.FORGOTTEN),
        (["", "", "PENDING", "PREEMPTED", "PENDING", "NODE_FAIL", "RUNNING"], None),
        (["RUNNING", *[None] * 9], None),
    ],
)
def test_a_job_is_lost_unless_slurm_requeues_it(polls, lost):
    jobs = LostJobs()
    answers = [None if state is None else {"7": state} if state else {} for state in polls]
    *earlier, last = (jobs.state("7", answer) for answer in answers)
    assert (set(earlier), last) == ({None}, lost)


def test_the_queues_of_grid_engine_and_pbs_are_read():
    grid_engine = """job-ID  prior   name       user   state submit/start at     queue      slots
-----------------------------------------------------------------------------------
     12 0.50000 snakejob.t me     r     01/04/2027 14:00:00 plain@node     1
     13 0.00000 snakejob.t me     Eqw   01/04/2027 14:00:00                1"""
    assert qstat_states(grid_engine) == {"12": "r", "13": "Eqw"}
    pbs = """Job id            Name             User              Time Use S Queue
----------------  ---------------- ----------------  -------- - -----
41.head-node-of-* train            me                00:00:03 R workq
42.head-node-of-* train            me                       0 Q workq
43.head-node-of-* train            me                00:01:00 C workq"""
    assert qstat_states(pbs) == {"41": "R", "42": "Q"}
    jobs = LostJobs()
    assert not any(jobs.state("41.head-node-of-a-site", qstat_states(pbs)) for _ in range(9))


@pytest.mark.parametrize(
    ("mark", "others", "succeeds"), [("kept", "", 1), ("kept", "then runs/a/2", 0), ("", "", 0)]
)
def test_a_vanished_job_has_succeeded_only_if_all_its_work_is_whole(
    tmp_path, programs, mark, others, succeeds
):
    programs(qstat="")
    (file := tmp_path / "output").touch()
    job = mock.Mock(output=[IOFile(flag(str(file), mark))], params={"others": others})
    job.is_group.return_value = False

    async def all_going(jobs):
        for job in jobs:
            yield job

    async def poll(going):
        while going:
            going = [it async for it in executor.check_active_jobs(going)]

    mend_qsub(executor := mock.Mock(check_active_jobs=all_going))
    asyncio.run(poll([mock.Mock(job=job, external_jobid="7")]))
    reports = (executor.report_job_success, executor.report_job_error)
    assert [it.call_count for it in reports] == [succeeds, 1 - succeeds]


def test_an_account_that_may_submit_nothing_is_not_waited_for(programs):
    programs(squeue="")
    executor = mock.Mock(next_seconds_between_status_checks=0)
    report, refusals = executor._report_job_error_threadsafe, ["AssocMaxSubmitJobLimit"] * 2
    executor.run_job = lambda job: executor._report_job_error_threadsafe(
        mock.Mock(job=job), refusals.pop()
    )
    with mock.patch("snakemake_executor_plugin_slurm.query_job_status"):
        mend_slurm(executor)
    executor.run_job("job")
    assert "check the `account`" in report.call_args.args[1]


def test_sleep_is_held_off_until_the_controller_is_gone(tmp_path, monkeypatch):
    """Test machines have no login manager, so a script stands in for the inhibitor."""
    inhibitor = tmp_path / "caffeinate"
    inhibitor.write_text(f'#!/bin/sh\necho "$@" >> "{tmp_path}/calls"\nshift\nexec "$@"\n')
    inhibitor.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    held = keep_awake()
    assert held.poll() is None
    held.stdin.close()  # As the controller's death does.
    assert held.wait(60) == 0
    assert (tmp_path / "calls").read_text() == "-i true\n-i cat\n"
