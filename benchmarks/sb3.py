"""What a training job of `kind: sb3` costs, against a bare script with the same settings.

Each figure is the CPU time of a whole process, start-up included. The processes of a row run at
the same time, so that a machine whose speed varies is equally slow for all of them.
With `--buffer`, it measures instead what the checkpoints of a large replay buffer cost.
"""

import argparse
import importlib.util
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from rltrials.jobs.context import RunContext
from rltrials.jobs.train import train
from rltrials.study.loading import build_grid
from rltrials.study.study import Study

# The algorithm, its task, its steps, its environments and its options.
CASES = [
    ("SAC", "Pendulum-v1", 6_000, 1, {"learning_rate": 1e-3}),
    ("PPO", "CartPole-v1", 256_000, 8, {"n_steps": 32, "batch_size": 256, "n_epochs": 20}),
]
BARE = """
import stable_baselines3, torch
from stable_baselines3.common.env_util import make_vec_env

torch.set_num_threads(1)
envs = make_vec_env({id!r}, {n_envs}, seed=1)
model = stable_baselines3.{algorithm}("MlpPolicy", envs, seed=1, device="cpu", **{options})
model.learn({steps}).save("model")
"""
FRAMES = """
import time
import gymnasium
import numpy as np

class Frames(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.ones((4, 84, 84), np.uint8), {}

    def step(self, action):
        time.sleep(0.008)  # In place of an emulator and of updates.
        return self.reset()[0], 0.0, False, False, {}
"""


def one_run(
    folder: Path, environment: dict[str, Any], learner: dict[str, Any], **more: Any
) -> tuple[Study, str]:
    plan = {
        **{"study": "benchmark", "results": str(folder), "seeds": [1], "baselines": []},
        "environment": {"kind": "gymnasium", **environment},
        "learner": {"kind": "sb3", **learner},
        "arms": {"only": {}},
        **more,
    }
    study = Study(folder / "plan.yaml", build_grid(folder / "plan.yaml", plan, ["benchmark"]), None)
    return study, next(iter(study.grid.runs))


def cpu_seconds(commands: dict[str, list[str]], folder: Path) -> dict[str, float]:
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    started = {
        name: subprocess.Popen([sys.executable, *command], cwd=folder, env=variables)
        for name, command in commands.items()
    }
    seconds = {}
    for name, process in started.items():
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"The process `{name}` failed.")
        seconds[name] = usage.ru_utime + usage.ru_stime
    return seconds


def overhead(folder: Path, scale: float) -> dict[str, float]:
    has_sbx, ratios = importlib.util.find_spec("sbx") is not None, {}
    if not has_sbx:
        print("SBX is left out, as the extra rltrials[sbx] is not installed.", file=sys.stderr)
    print("| Algorithm | Task | Steps | Stack | CPU s | Steps/CPU s |\n|---|---|--:|---|--:|--:|")
    for algorithm, id, steps, n_envs, options in CASES:
        steps = int(steps * scale)
        script = BARE.format(
            algorithm=algorithm, id=id, steps=steps, n_envs=n_envs, options=options
        )
        commands = {"bare": ["-c", script]}
        named = {"rltrials": algorithm} | ({"sbx": f"sbx:{algorithm}"} if has_sbx else {})
        for stack, name in named.items():
            learner = {"algorithm": name, "n_envs": n_envs, "options": options}
            study, run = one_run(folder, {"id": id}, learner, budget=steps)
            job = [str(study.freeze()), "train", run, "1", "0"]
            commands[stack] = ["-m", "rltrials.jobs", *job]
        seconds = cpu_seconds(commands, folder)
        for stack, spent in seconds.items():
            print(f"| {algorithm} | {id} | {steps} | {stack} | {spent:.1f} | {steps / spent:.0f} |")
        ratios[f"{algorithm.lower()}_cpu_over_bare"] = seconds["rltrials"] / seconds["bare"]
        if has_sbx:
            ratios[f"{algorithm.lower()}_sbx_speed_up"] = seconds["rltrials"] / seconds["sbx"]
    return ratios


def large_buffer(folder: Path, scale: float) -> dict[str, float]:
    """The plan asks for a checkpoint after every row, so only the learner holds them back."""
    (folder / "frames.py").write_text(FRAMES)
    steps, rows = int(60_000 * scale), 20_000
    study, run = one_run(
        folder,
        {"id": "frames:Frames", "max_episode_steps": 1000},
        {"algorithm": "dqn", "options": {"buffer_size": rows, "learning_starts": steps}},
        budget=steps,
        resources={"checkpoint_seconds": 0},
    )
    checkpoint, seconds, resident = RunContext.checkpoint, [], []

    @contextmanager
    def timed(context: RunContext) -> Iterator[Path]:
        resident.append(psutil.Process().memory_info().rss)
        began = time.monotonic()
        with checkpoint(context) as empty:
            yield empty
        seconds.append(time.monotonic() - began)

    RunContext.checkpoint = timed  # type: ignore[method-assign,assignment]
    began = time.monotonic()
    train(study, run, 1, 0)
    wall, peak = time.monotonic() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print("| Buffer MB | Wall s | Checkpoints | Saving s | MB before saving | Peak MB |")
    print("|--:|--:|--:|--:|--:|--:|")
    print(
        f"| {rows * 2 * 4 * 84 * 84 / 1e6:.0f} | {wall:.0f} | {len(seconds)} | {sum(seconds):.1f} "
        f"| {max(resident) / 1e6:.0f} | {peak / 1e6:.0f} |"
    )
    return {"saving_share": sum(seconds) / wall, "peak_over_resident": peak / max(resident)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--buffer", action="store_true", help="measure a large buffer's saving")
    parser.add_argument("--scale", type=float, default=1, help="multiply the steps")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ratios = (large_buffer if arguments.buffer else overhead)(Path(folder), arguments.scale)
    print(json.dumps({"ratios": {name: round(ratio, 3) for name, ratio in ratios.items()}}))


if __name__ == "__main__":
    main()
