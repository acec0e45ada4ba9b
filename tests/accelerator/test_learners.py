"""Every learner trains, resumes, moves between devices and is evaluated, through the real jobs.

On the simulated device, bitsandbytes computes with its kernels for the CPU or in plain torch, and
TRL's one rank is a thread. CUDA's kernels and accelerate's launch run only on a real device.
"""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

from rltrials.errors import UserError
from rltrials.integrations.ppo.backend import Backend
from rltrials.storage.attempts import read_attempts
from rltrials.storage.checkpoints import load_checkpoint
from rltrials.storage.curves import read_curve

pytestmark = [
    pytest.mark.accelerator,
    # A job that is being stopped would pass over the fault of a rank.
    pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning"),
]

UPDATES = 3
ROLLOUT = {"n_envs": 2, "n_steps": 4, "batch_size": 8, "n_epochs": 1}
CARTPOLE = {"kind": "gymnasium", "id": "CartPole-v1", "max_episode_steps": 3}
PENDULUM = CARTPOLE | {"id": "Pendulum-v1"}
LIGHTS = CARTPOLE | {"id": "tasks:Lights"}
REPLAY = {"learning_starts": 0, "train_freq": 8, "batch_size": 8, "buffer_size": 99}
ON_POLICY = {"n_steps": 8, "batch_size": 8, "n_epochs": 1}
SMALL = {"policy_kwargs": {"net_arch": [8]}}
CONTROL = {
    "stacked_ppo": (PENDULUM, {"kind": "ppo", **ROLLOUT, "target_kl": 1}),
    "stacked_a2c": (CARTPOLE, {"kind": "a2c", "n_envs": 2, "n_steps": 4, "rnd_coef": 0.1}),
    "recurrent_ppo": (LIGHTS, {"kind": "recurrent_ppo", **ROLLOUT, "rnd_coef": 0.1}),
    "stock_lstm": (LIGHTS, {"kind": "recurrent_ppo", **ROLLOUT, "implementation": "stock"}),
    "sb3_ppo": (CARTPOLE, {"kind": "sb3", "algorithm": "PPO", "options": ON_POLICY | SMALL}),
    "sb3_sac": (PENDULUM, {"kind": "sb3", "algorithm": "SAC", "options": REPLAY | SMALL}),
}
GRPO = {
    "fp32": {"kl_coef": 0.1},
    "bf16": {"precision": "bf16", "gradient_checkpointing": True},
    "fp16": {"precision": "fp16"},
    "nf4": {"precision": "bf16", "quantization": "nf4", "optimizer": "adamw_8bit"},
}
TRL = {"fp32": {}, "nf4": {"precision": "bf16", "quantization": "nf4"}}


def at_once():
    return True


def write_control(lab, case):
    environment, learner = CONTROL[case]
    seeds = [1, 2] if case.startswith("stacked") else [1]
    plan = {"environment": environment, "learner": learner, "seeds": seeds}
    lab.write_one_run(**plan, budget=8 * UPDATES, snapshots=1, evaluation={"episodes": 2})


def curves(runs):
    """Without the columns of TRL that hold times."""
    rows = (row for run in runs for row in read_curve(run.paths.curve))
    return [{key: it for key, it in row.items() if "time" not in key} for row in rows]


def trainings(jobs):
    """The first step of each attempt, and whether the ledger has it on the device."""
    attempts = sorted(read_attempts(jobs.study().paths), key=lambda it: it.attempt)
    own = (it for it in attempts if (it.job, it.seed) == ("train", 1))
    return [(it.first_step, it.device != "cpu") for it in own]


def exercise(jobs, device, when_stopped=lambda run: None):
    """Returns the curves of runs that stayed on the device, and of some that began on the CPU."""
    exact = {"deterministic": device != "mps"}
    whole = curves(jobs("whole").train(device, **exact))
    when_stopped(jobs("resumed").train(device, until=at_once, **exact)[0])
    resumed = curves(jobs("resumed").train(device, **exact))
    assert resumed == (
        whole if device != "mps" else [pytest.approx(it, 0.05, 1e-3) for it in whole]
    )

    for each in ("cpu", device):
        jobs("moved").train(each, until=at_once)
    moved = curves(runs := jobs("moved").train("cpu"))
    assert [row["step"] for row in moved] == [row["step"] for row in whole]
    assert [len(entry["episodes"]) for entry in jobs("moved").evaluate(device)] == [2]
    stride = runs[0].arm.steps // UPDATES
    assert trainings(jobs("resumed")) == [(0, True), (stride, True)]
    assert trainings(jobs("moved")) == [(0, False), (stride, True), (2 * stride, False)]
    return whole, moved


def same_first_update(whole, moved):
    """Our own learners draw on the host, so only rounding differs, such as that of TF32."""
    assert whole[0] == pytest.approx(moved[0], rel=0.02, abs=2e-3)


@pytest.mark.parametrize("case", CONTROL)
def test_control(case, lab, jobs, device):
    write_control(lab, case)
    both = exercise(jobs, device)
    if not case.startswith("sb3"):
        same_first_update(*both)


@pytest.mark.parametrize("case", GRPO)
def test_grpo(case, jobs, device, write_text, needs):
    needs(case != "nf4" or find_spec("bitsandbytes"), "bitsandbytes")
    write_text(kind="grpo", **GRPO[case])
    whole, moved = exercise(jobs, device)
    assert all(row["gradient_norm"] > 0 for row in whole + moved)
    if case == "fp32":
        same_first_update(whole, moved)


@pytest.fixture
def trl_options(needs, simulated, request, monkeypatch):
    needs(find_spec("trl"), "the extra `trl`")
    options = {"per_device_train_batch_size": 4}
    if simulated:
        request.getfixturevalue("rank_in_a_thread")
        options["dataloader_pin_memory"] = False
        # transformers asks each maker's own package, and so would not save the device's generator.
        monkeypatch.setattr("transformers.trainer.is_torch_npu_available", lambda: True)
        monkeypatch.setattr("transformers.training_args.is_torch_bf16_gpu_available", lambda: True)
    return options


@pytest.mark.parametrize("case", TRL)
def test_trl(case, jobs, device, write_text, trl_options, needs):
    needs(case != "nf4" or find_spec("bitsandbytes"), "bitsandbytes")
    write_text(kind="trl", options=trl_options, **TRL[case])

    def has_its_moments_there(run):
        """TRL finds a device by itself, and takes the CPU without a word."""
        places = set()
        file = load_checkpoint(run.paths).folder / "optimizer.pt"
        torch.load(file, lambda storage, place: places.add(place.partition(":")[0]) or storage)
        assert device in places

    whole, moved = exercise(jobs, device, has_its_moments_there)
    assert all(row["gradient_norm"] > 0 for row in whole + moved)


def test_a_script(lab, jobs, device):
    shutil.copy(Path(__file__).with_name("simulated_device.py"), lab.folder)
    words = f"'{sys.executable}' {{plan}}/script.py {{device}} {{checkpoint}}"
    learner = {"kind": "command", "run": words, "policy": "tasks:script_policy"}
    lab.write_one_run(learner=learner, snapshots=1)
    jobs("moved").train("cpu", until=lambda: any(jobs("moved").results.rglob("whole")))
    (run,) = jobs("moved").train(device)
    snapshot = run.snapshot(run.arm.steps)
    assert (snapshot / "devices.txt").read_text().split() == ["cpu", device]
    assert np.load(snapshot / "weights.npy").tolist() == [2] * 4
    assert [len(entry["episodes"]) for entry in jobs("moved").evaluate(device)] == [3]


def test_a_tensor_that_is_left_on_the_cpu_fails_the_job(lab, jobs, device, monkeypatch):
    write_control(lab, "stacked_ppo")
    monkeypatch.setattr(Backend, "column", lambda _, values: torch.tensor(values).float()[:, None])
    with pytest.raises(UserError, match=r"(?i)expected all tensors|mps"):
        jobs("faulty").train(device)
