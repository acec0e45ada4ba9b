import math
import os
import socket
import threading
import time
from contextlib import ExitStack

import pytest
import torch

from rltrials.errors import UserError
from rltrials.jobs.devices import LOCAL_GPUS, claim_device, gpu_name, lease_folder, lease_gpus
from rltrials.jobs.stopping import MARGIN_SECONDS, StopRequest, seconds_left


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


def test_a_cluster_job_that_asked_for_no_gpu_sees_none(lab, play_out, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.delenv(LOCAL_GPUS, raising=False)
    lab.write_dial({"a": {}}, seeds=[1])
    play_out(lab.study())
    assert os.environ["CUDA_VISIBLE_DEVICES"] == ""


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
    monkeypatch.setenv("SLURM_JOB_ID", "12")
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
    assert StopRequest(time.monotonic() + 3600).reason() is None
    assert StopRequest(time.monotonic() + MARGIN_SECONDS).reason() == "requeued"
