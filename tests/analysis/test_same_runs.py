"""Runs with equal scores are copies only if what they saved shows it."""

import json
from zipfile import ZipFile

import numpy as np
import pytest

from rltrials.storage.files import file_sha256
from rltrials.storage.paths import RunPaths
from rltrials.storage.runs import EvaluationRecord, TaskResult
from rltrials.study.same_runs import same_runs


def weights(seed):
    return np.random.default_rng(seed).random(300)


def archive(folder, seed, weights_seed):
    """As Stable-Baselines3 saves a model, beside the scores of a run that never got anywhere."""
    with ZipFile(folder / "model.zip", "w") as model:
        model.writestr("data", f"start_time {seed}")
        model.writestr("policy.pth", weights(weights_seed).tobytes())
    np.savez(folder / "evaluations.npz", timesteps=np.arange(999), results=np.full(999, -200))


def torch_file(folder, seed, tensor):
    torch = pytest.importorskip("torch")
    torch.save({"table": torch.tensor(tensor)}, folder / f"model_{seed}.pt")


SAVED = {
    "its own model": (lambda folder, seed: archive(folder, seed, seed), False),
    "one model at two times": (lambda folder, seed: archive(folder, seed, 0), True),
    "one model under two names": (lambda folder, seed: torch_file(folder, seed, weights(0)), True),
    "one array": (lambda folder, _: np.save(folder / "q.npy", weights(0)), True),
    "an empty table": (lambda folder, _: np.save(folder / "q.npy", np.zeros((64, 4))), False),
    "an empty tensor": (lambda folder, seed: torch_file(folder, seed, np.zeros((64, 4))), False),
}


@pytest.mark.parametrize("self_reported", [False, True])
@pytest.mark.parametrize(("save", "same"), SAVED.values(), ids=SAVED)
def test_equal_scores_are_copies_if_the_weights_tell(tmp_path, save, same, self_reported):
    runs = {}
    for seed in (1, 2):
        paths = RunPaths(tmp_path / str(seed))
        (folder := paths.work if self_reported else paths.snapshot(9)).mkdir(parents=True)
        save(folder, seed)
        if not self_reported:  # Episodes of one length end at the same steps for every seed.
            rows = [{"format": 1}, *({"step": n, "episodes": 10 + n % 2} for n in range(50))]
            paths.curve.write_text("".join(json.dumps(row) + "\n" for row in rows))
        result = TaskResult(step=9, task="t", distinct_episodes=0, scores={"r": -200}, episodes=[])
        record = EvaluationRecord(arm="a", seed=seed, settings={}, evaluations=[result])
        record.self_reported = self_reported
        for file in () if self_reported else folder.iterdir():
            record.files[file.relative_to(paths.folder).as_posix()] = file_sha256(file)
        runs[seed] = paths, record
    assert same_runs(runs) == [[1, 2]] * same
