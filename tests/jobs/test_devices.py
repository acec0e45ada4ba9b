import math
import os
import socket
import threading
import time
from contextlib import ExitStack

import pytest
import torch

from rltrials.errors import UserError
from rltrials.jobs.allocation import DEADLINE, MARGIN_SECONDS, deadline, requeue, seconds_left
from rltrials.jobs.devices import (
    LOCAL_GPUS,
    claim_device,
    gpu_name,
    gpus_at_hand,
    lease_folder,
    lease_gpus,
    own_gpus,
)
from rltrials.jobs.stopping import StopRequest


def test_leases_never_share_a_gpu_and_free_it_after(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    pool = ["4", "5", "7"]
    with lease_gpus(pool, 1, tmp_path):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "4"
        with lease_gpus(pool, 2, tmp_path):
            assert os.environ["CUDA_VISIBLE_DEVICES"] == "5,7"
    with lease_gpus(pool, 3, tmp_path):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "4,5,7"


@pytest.mark.parametrize("pool", [[], ["3", "5"]])
def test_a_job_that_leases_no_gpu_sees_none(tmp_path, monkeypatch, pool):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    with lease_gpus(pool, 0, tmp_path):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == ""


@pytest.mark.parametrize(
    ("variables", "seen"),
    [
        ({"CUDA_VISIBLE_DEVICES": "3,5", "SLURM_JOB_ID": "7"}, ["3", "5"]),
        ({"SGE_HGR_gpu": "gpu2 gpu6"}, ["2", "6"]),
        ({"PBS_GPUFILE": "gpus"}, ["1", "4"]),
        ({}, ["0", "1"]),
    ],
)
def test_jobs_that_share_an_allocation_or_a_node_get_gpus_of_their_own(
    tmp_path, monkeypatch, programs, variables, seen
):
    programs(**{"nvidia-smi": "echo 0; echo 1"})
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gpus").write_text("node9-gpu1\nnode9-gpu4\n")
    given = []
    with ExitStack() as held:
        for count in (1, 0, 1):
            for name in ("CUDA_VISIBLE_DEVICES", LOCAL_GPUS):
                os.environ.pop(name, None)
            os.environ.update(variables, XDG_CACHE_HOME=str(tmp_path))
            held.enter_context(own_gpus(count))
            given.append(os.environ["CUDA_VISIBLE_DEVICES"])
    assert given == [seen[0], "", seen[1]]


def test_the_ledger_names_no_gpu_that_a_job_does_not_see(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert [gpus_at_hand(0.5, "cuda"), gpus_at_hand(2, "cpu")] == [0.5, 1]
    with pytest.raises(UserError, match=r"needs 2 GPU.* shows it 1"):
        gpus_at_hand(2, "auto")


def test_one_task_of_an_array_is_requeued_alone(tmp_path, programs):
    programs(scontrol=f'echo "$@" > {tmp_path}/asked')
    os.environ.update(SLURM_JOB_ID="40", SLURM_ARRAY_JOB_ID="40", SLURM_ARRAY_TASK_ID="3")
    requeue()
    assert (tmp_path / "asked").read_text() == "requeue 40_3\n"


def test_the_ledger_names_the_gpu_that_was_leased(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text('#!/bin/sh\n[ "$1" = --id=5 ] || echo Small\necho Large\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with lease_gpus(["5"], 1, tmp_path):
        assert gpu_name("cuda") == "Large"


def test_shares_spread_over_the_gpus_and_keep_a_whole_lease_waiting(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    pool, given = ["0", "1"], []

    def lease(count):
        with lease_gpus(pool, count, tmp_path):
            given.append(count)

    with ExitStack() as held:
        for _ in range(8):
            held.enter_context(lease_gpus(pool, 0.25, tmp_path))
            given.append(os.environ["CUDA_VISIBLE_DEVICES"])
        waiting = [threading.Thread(target=lease, args=[count]) for count in (0.25, 1)]
        for thread in waiting:
            thread.start()
            thread.join(0.1)
        assert given == pool * 4
    for thread in waiting:
        thread.join()
    assert sorted(given[8:]) == [0.25, 1]


def test_leases_hold_across_folders_but_not_across_hosts_or_allocations(tmp_path, monkeypatch):
    folders = [lease_folder().absolute()]
    monkeypatch.chdir(tmp_path)
    assert lease_folder().absolute() == folders[0]
    monkeypatch.setattr(socket, "gethostname", lambda: "another-node")
    folders.append(lease_folder())
    os.environ.update(SLURM_JOB_ID="12", CUDA_VISIBLE_DEVICES="0")
    assert len({*folders, lease_folder()}) == 3


def test_a_job_refuses_an_absent_device():
    with pytest.raises(UserError, match="finds no such device"):
        claim_device("mps" if torch.cuda.is_available() else "cuda", deterministic=False)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0:59", 59), ("1:02:03", 3723), ("2-00:00:01", 172_801), ("UNLIMITED", math.inf)],
)
def test_slurm_times(text, seconds):
    assert seconds_left(text) == seconds


def test_a_job_leaves_before_its_deadline():
    assert deadline() == math.inf
    for left, reason in ((3600, None), (MARGIN_SECONDS, "requeued")):
        os.environ[DEADLINE] = str(time.time() + left)
        assert StopRequest(deadline()).reason() == reason
