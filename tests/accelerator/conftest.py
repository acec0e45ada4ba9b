"""`pytest -m accelerator` runs these on CUDA or MPS, or else on the simulated device.

With `RLTRIALS_SIMULATE=1`, it takes the simulated device in any case.
"""

import functools
import json
import os
import shutil
import signal
import sys
import warnings
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

from rltrials.errors import Stopped
from rltrials.jobs.devices import visible_gpus
from rltrials.jobs.evaluate import evaluate
from rltrials.jobs.stopping import StopRequest
from rltrials.jobs.train import prepare, train
from rltrials.study.study import Study

HERE = Path(__file__).parent
SIMULATED = "npu"


def pytest_configure(config):
    if config.option.markexpr != "accelerator":
        raise pytest.UsageError("These tests need a process of their own. Add `-m accelerator`.")


def pytest_ignore_collect(collection_path):
    """MPS reports no waits, and a simulated device needs no second look at itself."""
    needless = {"mps": "test_waits.py", SIMULATED: "test_simulation.py"}
    return collection_path.name == needless.get(find_device()) or None


def pytest_terminal_summary(terminalreporter):
    name = find_device()
    terminalreporter.line("The device was " + ("simulated." if name == SIMULATED else f"{name}."))


@functools.cache
def find_device():
    simulate = os.environ.get("RLTRIALS_SIMULATE")
    # CUDA reads both only once. A job sees one GPU, and ours all run in this process.
    os.environ["CUDA_VISIBLE_DEVICES"] = "" if simulate else "".join(visible_gpus()[:1])
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # Without CUDA, bitsandbytes compiles for a minute.
    import torch

    if os.environ["CUDA_VISIBLE_DEVICES"]:
        return "cuda"  # Also if torch cannot use it, which a simulation must not hide.
    if torch.backends.mps.is_available() and not simulate:
        return "mps"
    sys.path.append(str(HERE))
    import simulated_device

    return simulated_device.NAME


@pytest.fixture(scope="session", autouse=True)
def device():
    """Its name for torch."""
    from rltrials.jobs.devices import claim_device

    if (name := find_device()) != SIMULATED:
        claim_device(name, deterministic=False)
        sys.modules["torch"].zeros(1, device=name)  # Before a job on the CPU hides it.
    return name


@pytest.fixture
def simulated(device):
    return device == SIMULATED


class Count:
    waits = transfers = largest = 0
    """How often the host waited, how often data crossed, and the most numbers that did at once."""


@pytest.fixture
def counting(device):
    """CUDA tells only of its waits, so there the other two stay at zero."""
    import torch

    @contextmanager
    def on_cuda():
        count = Count()
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                yield count
            finally:
                torch.cuda.set_sync_debug_mode("default")
        count.waits = sum("synchronizing CUDA operation" in str(it.message) for it in heard)

    @contextmanager
    def in_simulation():
        (seen := sys.modules["simulated_device"].transfers).clear()
        yield (count := Count())
        count.waits, count.transfers = sum(it.waits for it in seen), len(seen)
        count.largest = max((it.numbers for it in seen), default=0)

    return on_cuda if device == "cuda" else in_simulation


class Jobs:
    """Runs the jobs of a lab's plan in this process, with the results in a folder of that name."""

    def __init__(self, lab, name):
        self._lab, self.results = lab, lab.folder.with_name(name)

    def study(self, device="cpu", **config):
        device = "cuda" if device == SIMULATED else device
        return self._lab.study(results=self.results, device=device, **config)

    def train(self, device, until=None, **config):
        """All runs, as one batch. It is interrupted at the first chance after `until()` holds."""
        study = self.study(device, **config)
        for key in study.grid.recipes():
            prepare(study, key)
        first, *others = study.grid.runs
        with _job(device) as stack:
            if until:
                stack.enter_context(pytest.raises(Stopped))
                reason = lambda _: "interrupted" if until() else None  # noqa: E731
                stack.enter_context(mock.patch.object(StopRequest, "reason", reason))
            train(study, first, 1, study.plan.gpus("train"), *others)
        return list(study.grid.runs.values())

    def evaluate(self, device):
        """The entries of the first run's snapshots."""
        study = self.study(device)
        run = next(iter(study.grid.runs.values()))
        with _job(device):
            evaluate(study, run.name, 1, study.plan.gpus("evaluate"))
        return json.loads(study.grid.evaluation_file(run).read_text())["evaluations"]


@contextmanager
def _job(device):
    """Takes back what a job sets for its process. To the job, the simulated device is CUDA."""
    import torch

    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ))
        stack.callback(torch.use_deterministic_algorithms, False)
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.getsignal(number))
        if device == SIMULATED:
            site = lambda *given, usual=Study.site: replace(usual(*given), device=device)  # noqa: E731
            stack.enter_context(mock.patch.object(Study, "site", site))
            stack.enter_context(
                mock.patch("rltrials.jobs.attempt.claim_device", return_value=device)
            )
            os.environ.update(ACCELERATE_TORCH_DEVICE=device, CUDA_VISIBLE_DEVICES="0")
        yield stack


@pytest.fixture
def jobs(lab):
    shutil.copytree(HERE / "own", lab.folder, dirs_exist_ok=True)
    return functools.partial(Jobs, lab)


@pytest.fixture
def write_text(lab, model_folder):
    """Writes a plan of three updates, with these settings of a language model's learner."""
    for name, numbers in (("train", range(3)), ("test", range(3, 5))):
        rows = (json.dumps({"prompt": f"Say {10**number}."}) for number in numbers)
        (lab.folder / f"{name}.jsonl").write_text("\n".join(rows))
    files = {"train": "train.jsonl", "test": "test.jsonl"}
    usual = {"model": str(model_folder(layers=1)), "lora_targets": ["up_proj"], "group_size": 4}
    return lambda **learner: lab.write_one_run(
        environment={"kind": "dataset", **files, "rewards": ["tasks:checksum"]},
        learner=usual | {"max_new_tokens": 4, "learning_rate": 1e-2} | learner,
        evaluation={},
        budget=3,
        snapshots=1,
    )
