"""How fast recurrent PPO trains on the bundled game, on one core, beside its peers.

ours     `recurrent_ppo`
stock    sb3-contrib's RecurrentPPO, on our emulator loop
naive    sb3-contrib's RecurrentPPO, on an emulator that draws every frame with sound
FOLDER   `recurrent_ppo` of another checkout, such as an earlier commit

Networks and settings are the same in all. Each has a process, and they take turns at one update.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).parents[1]
STUDY = yaml.safe_load((ROOT / "config.yaml").read_text())
OBSERVATIONS = ("pixel", "symbolic", "hybrid")
LARGE = {
    **{"kind": "recurrent_ppo", "n_envs": 8, "n_steps": 128, "batch_size": 256, "n_epochs": 4},
    **{"channels": [32, 64, 64], "features_dim": 256, "lstm_hidden_size": 256},
    **{"net_arch": [64, 64], "vector_encoder": "none"},
}
"""sb3-contrib's own CnnLstmPolicy, MlpLstmPolicy and MultiInputLstmPolicy."""


def settings(size: str, observation: str) -> dict[str, Any]:
    environment, learner = STUDY["environment"], STUDY["learner"]
    if size == "large":  # No episode ends, which is the best case for sb3-contrib.
        environment = {"max_steps": 10**6}
        learner = LARGE | ({"features_dim": 512} if observation == "pixel" else {})
    return {"environment": environment | {"observation": observation}, "learner": learner}


def start(stack: str, request: dict[str, Any]) -> subprocess.Popen[str]:
    is_folder = stack not in ("ours", "stock", "naive")
    code = [Path(stack).resolve() if is_folder else ROOT, ROOT / "tests/integrations/ppo"]
    request = request | {"stack": "ours" if is_folder else stack}
    variables = {"PYTHONPATH": f"{code[0] / 'scripts'}{os.pathsep}{code[1]}"}
    variables |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        [sys.executable, Path(__file__).with_name("ppo_measure.py"), json.dumps(request)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | variables,
        text=True,
    )


def update(process: subprocess.Popen[str]) -> dict[str, float]:
    assert process.stdin and process.stdout
    print(file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        sys.exit("A measurement failed.")
    return json.loads(line)


def compare(stacks: list[str], request: dict[str, Any], updates: int) -> None:
    with ExitStack() as opened:
        processes = [opened.enter_context(start(stack, request)) for stack in stacks]
        rounds = [list(map(update, processes)) for _ in range(1 + updates)]
    # The first update starts every episode, and compiles kernels.
    first, last = rounds[0], rounds[-1]
    spent = [{key: b[key] - a[key] for key in a} for a, b in zip(first, last, strict=True)]
    for stack, own, end in zip(stacks, spent, last, strict=True):
        total, emulator = (1e6 * own[key] / own["steps"] for key in ("cpu", "emulator"))
        cells = [request["environment"]["observation"], stack, round(1e6 / total)]
        cells += [round(emulator), round(total - emulator), round(end["peak_mb"])]
        print("|", *(f"{cell} |" for cell in cells), f"{own['cpu'] / spent[0]['cpu']:.2f} |")
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("peers", nargs="*", default=["stock", "naive"])
    add("--size", choices=["study", "large"], default="study", help="config.yaml, or sb3-contrib's")
    add("--observations", choices=OBSERVATIONS, nargs="+", default=OBSERVATIONS)
    add("--updates", type=int, default=12, help="of 1,024 steps. A run of the study has 150")
    add("--seed", type=int, default=2001)
    arguments = parser.parse_args()
    if arguments.updates < 1:
        parser.error("--updates must be at least 1")
    print(
        "| Observation | Stack | Steps/CPU s | Emulator, µs a step | The rest | Peak MB | Ratio |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for observation in arguments.observations:
        request = settings(arguments.size, observation)
        request |= {"seed": arguments.seed, "budget": STUDY["budget"]}
        compare(["ours", *arguments.peers], request, arguments.updates)
    print(f"Load average over the last five minutes: {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
