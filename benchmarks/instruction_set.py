"""What `instruction_set: avx2` costs in CPU time, and whether it changes the training curve."""

import json
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from rltrials.jobs.train import prepare
from rltrials.provenance.machine import instruction_set
from rltrials.storage.attempts import read_attempts
from rltrials.study.loading import load_grid
from rltrials.study.study import Study

REPEATS = 2
SHARED = {"arms": {"only": {}}, "baselines": [], "seeds": [1], "snapshots": 1}
PLANS = {
    "CartPole, MLP": {
        "environment": {"kind": "gymnasium", "id": "CartPole-v1"},
        "learner": {"kind": "ppo", "n_envs": 4, "n_steps": 256},
        "budget": 10_240,
    },
    "Lantern, CNN": {
        "environment": {"kind": "gameboy", "game": "lantern", "observation": "pixel"},
        "learner": {"kind": "ppo", "n_envs": 4, "n_steps": 64},
        "budget": 1024,
    },
}


def train(plan: dict[str, object], setting: str) -> tuple[float, str]:
    """The CPU seconds of the attempt, which include loading torch, and its curve."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        (file := Path("plan.yaml")).write_text(json.dumps({"study": "cost", **SHARED, **plan}))
        study = Study(*load_grid([file], {"instruction_set": setting}, file), registration=None)
        for key in study.grid.recipes():
            prepare(study, key)
        (run,) = study.grid.runs.values()
        job = [str(study.freeze()), "train", run.name, "1", "0"]
        subprocess.run([sys.executable, "-m", "rltrials.jobs", *job], check=True)
        return read_attempts(study.paths)[-1].cpu_seconds, run.paths.curve.read_text()


def main() -> None:
    print(f"| Training | CPU s, {instruction_set()} | CPU s, held to avx2 | Same curve |")
    print("|---|---|---|---|")
    ratios = {}
    for name, plan in PLANS.items():
        pairs = [(train(plan, "native"), train(plan, "avx2")) for _ in range(REPEATS)]
        (native, first), (held, second) = (min(runs) for runs in zip(*pairs, strict=True))
        print(f"| {name} | {native:.1f} | {held:.1f} | {'yes' if first == second else 'no'} |")
        ratios[name] = round(held / native, 2)
    print(json.dumps({"ratios": ratios}))


if __name__ == "__main__":
    main()
