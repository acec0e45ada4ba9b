import math
import os
import time

import pytest
import torch

from rltrials.errors import UserError
from rltrials.training.devices import claim_device, lease_gpus
from rltrials.training.stopping import MARGIN_SECONDS, StopRequest, seconds_left


def test_leases_never_share_a_gpu_and_free_it_after(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    pool = ["4", "5", "7"]
    with lease_gpus(pool, 1, tmp_path):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "4"
        with lease_gpus(pool, 2, tmp_path):
            assert os.environ["CUDA_VISIBLE_DEVICES"] == "5,7"
    with lease_gpus(pool, 3, tmp_path):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "4,5,7"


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
