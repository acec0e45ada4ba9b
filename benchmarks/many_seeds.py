"""A whole study of `ppo`, report included, beside bare loops of other libraries, in CPU time.

python benchmarks/many_seeds.py [CASE ...] [--peer-seeds 2] [--sbx PYTHON] [--rejax PYTHON]

All have Stable-Baselines3's default settings. The peers only train: they evaluate nothing, save
nothing, and make no statistics. SBX and rejax run in environments of their own, made with
`pip install sbx-rl gymnasium[mujoco]` and `pip install rejax gymnax==0.0.9`.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROLLOUT = 2048


class Case(NamedTuple):
    task: str
    layers: tuple[int, ...] = (64, 64)
    seeds: int = 20
    in_jax: bool = True
    """Whether gymnax has the task, which rejax needs."""


CASES = {
    "cartpole": Case("CartPole-v1"),
    "hopper": Case("Hopper-v5", in_jax=False),
    "one-seed": Case("CartPole-v1", seeds=1),
    # The learner was not tuned on these.
    "acrobot": Case("Acrobot-v1"),
    "pendulum": Case("Pendulum-v1"),
    "wide": Case("CartPole-v1", layers=(256, 256)),
}
# JAX would start a thread for each core, and their waiting would count against it.
ONE_CORE = "import os; os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])"
# It prints the CPU and wall seconds of its loop. The first rollout pays for late imports and
# compilation.
LOOP = """
import importlib, json, sys, time

library, task, layers, steps, timed, seeds, device = json.loads(sys.argv[1])
PPO = importlib.import_module(library).PPO

def train(seed, steps):
    model = PPO("MlpPolicy", task, policy_kwargs={"net_arch": layers}, seed=seed, device=device)
    model.learn(steps)

if timed < seeds:
    train(0, 1)
began = time.process_time(), time.time()
for seed in range(1, timed + 1):
    train(seed, steps)
print(time.process_time() - began[0], time.time() - began[1])
"""
REJAX = """
import json, sys

import jax
from rejax import PPO

task, layers, steps, seeds = json.loads(sys.argv[1])
algorithm = PPO.create(
    env=task, num_envs=1, num_steps=2048, num_minibatches=32, num_epochs=10, learning_rate=3e-4,
    ent_coef=0.0, total_timesteps=steps, eval_freq=steps, skip_initial_evaluation=True,
    agent_kwargs={"activation": "tanh", "hidden_layer_sizes": tuple(layers)},
).replace(eval_callback=lambda *_: 0)
keys = jax.random.split(jax.random.PRNGKey(0), seeds)
jax.block_until_ready(jax.jit(jax.vmap(algorithm.train))(keys))
"""


class Cost(NamedTuple):
    seconds: float
    wall_seconds: float
    megabytes: float
    output: str


def measure(folder: Path, *command: str | Path) -> Cost:
    """Over all its processes. A page that several of them share counts once."""
    before, began, peak = sum(os.times()[2:4]), time.time(), 0
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    with (folder / "output").open("w") as output, (folder / "errors").open("w") as errors:
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=errors)
        while process.poll() is None:
            peak = max(peak, memory(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
    if process.returncode:
        sys.exit((folder / "errors").read_text())
    seconds = sum(os.times()[2:4]) - before, time.time() - began
    return Cost(*seconds, peak / 1e6, (folder / "output").read_text())


def memory(number: int) -> int:
    total = 0
    with suppress(psutil.Error):
        process = psutil.Process(number)
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                info = each.memory_full_info()
                total += getattr(info, "pss", info.uss)
    return total


def study(
    folder: Path, case: Case, steps: int, device: str = "cpu"
) -> tuple[Cost, dict[str, float]]:
    """With the CPU seconds that the ledger has for each kind of job."""
    learner = {"n_envs": 1, "n_steps": ROLLOUT, "net_arch": case.layers, "vector_encoder": "none"}
    plan = {
        "study": "many",
        "environment": {"kind": "gymnasium", "id": case.task},
        "learner": {"kind": "ppo", **learner},
        "arms": {"ppo": {}},
        "seeds": list(range(1, case.seeds + 1)),
        "budget": steps,
        "device": device,
        "resources": {"evaluate": {"gpu": 0}},  # A stack's policies play on the CPU in any case.
        "hypotheses": [{"id": "H1", "arm": "ppo", "beats": "random"}] if case.seeds > 1 else [],
    }
    (folder / "plan.json").write_text(json.dumps(plan))
    cost = measure(folder, Path(sys.executable).with_name("rltrials"), "run", "plan.json")
    spent = {"train": 0.0, "evaluate": 0.0, "replay": 0.0}
    for path in (folder / "results/many/attempts").rglob("*.json"):
        attempt = json.loads(path.read_text())
        spent[attempt["job"]] += attempt["cpu_seconds"]
    return cost, spent | {"the rest": cost.seconds - sum(spent.values())}


def loop(
    folder: Path, python: str, library: str, case: Case, steps: int, most: int, device: str = "cpu"
) -> Cost:
    """Times at most that many seeds, and scales their part to all. Start-up counts once."""
    timed = min(most, case.seeds)
    arguments = json.dumps([library, case.task, case.layers, steps, timed, case.seeds, device])
    code = ONE_CORE + LOOP if device == "cpu" and sys.platform == "linux" else LOOP
    cost = measure(folder, python, "-c", code, arguments)
    cpu, wall = (float(it) * (case.seeds / timed - 1) for it in cost.output.split()[-2:])
    return cost._replace(seconds=cost.seconds + cpu, wall_seconds=cost.wall_seconds + wall)


def row(folder: Path, name: str, given: argparse.Namespace) -> tuple[list[str], float]:
    case, steps = CASES[name], math.ceil(given.steps / ROLLOUT) * ROLLOUT
    sbx = rejax = None
    if given.sbx:
        sbx = loop(folder, given.sbx, "sbx", case, steps, given.peer_seeds).seconds
    if given.rejax and case.in_jax:
        arguments = json.dumps([case.task, case.layers, steps, case.seeds])
        rejax = measure(folder, given.rejax, "-c", ONE_CORE + REJAX, arguments).seconds
    sb3 = loop(folder, sys.executable, "stable_baselines3", case, steps, given.peer_seeds).seconds
    ours, spent = study(folder, case, steps)
    parts = ", ".join(f"{seconds:.1f}" for seconds in spent.values())
    peers = [f"{it:.0f} ({it / ours.seconds:.1f})" if it else "" for it in (sb3, sbx, rejax)]
    return [name, f"{ours.seconds:.1f}", parts, f"{ours.megabytes:.0f}", *peers], sb3 / ours.seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--steps", type=int, default=100_000, help="rounded up to whole rollouts")
    parser.add_argument("--peer-seeds", type=int, default=20, help="how many a loop is timed on")
    parser.add_argument("--sbx", metavar="PYTHON")
    parser.add_argument("--rejax", metavar="PYTHON")
    options, ratios = parser.parse_args(), {}
    print("CPU-seconds, and in brackets as a multiple of the study's.\n")
    print("| Case | Study | Training, evaluation, replays, the rest | MB | SB3 | SBX | rejax |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for case_name in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            cells, ratio = row(Path(scratch), case_name, options)
        ratios[f"{case_name}_vs_sb3"] = round(ratio, 2)
        print(f"| {' | '.join(cells)} |", flush=True)
    print(json.dumps({"ratios": ratios}))
