"""How fast RecurrentPPO trains on the bundled game, on one core, in three stacks.

naive  sb3-contrib's RecurrentPPO, on an emulator that draws every frame with sound
stock  sb3-contrib's RecurrentPPO, on our emulator loop
ours   the default `recurrent_ppo`

Networks, first weights, settings and episodes are the same in all three.
"""

import argparse
import json
import os
import subprocess
import sys
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

STACKS = ("naive", "stock", "ours")
OBSERVATIONS = ("pixel", "symbolic", "hybrid")
EPISODES = {"short": 128, "long": 2048}
LARGE = {
    **{"n_envs": 8, "n_steps": 128, "batch_size": 256, "n_epochs": 4},
    **{"channels": [32, 64, 64], "features_dim": 256, "lstm_hidden_size": 256},
    "net_arch": [64, 64],
}
SIZES: dict[str, dict[str, Any]] = {
    # sb3-contrib's own CnnLstmPolicy, MlpLstmPolicy and MultiInputLstmPolicy.
    "large": LARGE | {"vector_encoder": "none"},
    # With a vector encoder as large as the image encoder, as a study of observations needs.
    "matched": LARGE,
    # The default network, with settings that learn within a few minutes.
    "small": {
        **{"n_envs": 8, "n_steps": 32, "batch_size": 128, "n_epochs": 4},
        **{"learning_rate": 1e-3, "gamma": 0.9, "gae_lambda": 0.8, "ent_coef": 0.01},
        **{"normalize_observations": True, "normalize_rewards": True},
    },
}

Figures = dict[str, float]


def measure(size: str, observation: str, **request: Any) -> Figures:
    learner = SIZES[size]
    if (size, observation) == ("large", "pixel"):
        learner = learner | {"features_dim": 512}  # CnnLstmPolicy is wider.
    request |= {"observation": observation, "learner": learner}
    command = [sys.executable, str(Path(__file__).with_name("ppo_measure.py")), json.dumps(request)]
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.run(command, stdout=subprocess.PIPE, env=one_thread, check=True).stdout
    return json.loads(output.splitlines()[-1])


def rates(measured: Figures) -> Figures:
    """Steps a second, and CPU milliseconds a step."""
    steps = measured["steps"]
    figures = {key: steps / measured[key] for key in ("cpu", "wall", "floor") if key in measured}
    figures |= {key: 1000 * measured[key] / steps for key in ("emulator", "inference", "update")}
    return measured | figures


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def compare(size: str, observations: list[str], seconds: float, rounds: int) -> Figures:
    header(
        *("Episodes", "Observation", "Stack", "Steps/CPU s", "Steps/wall s", "Emulator ms"),
        *("Inference ms", "Update ms", "Peak MB", "Distinct frames", "Floor, steps/s"),
    )
    ratios = {}
    for (length, episode), observation in product(EPISODES.items(), observations):
        runs: dict[str, list[Figures]] = {stack: [] for stack in STACKS}
        for _, stack in product(range(rounds), STACKS):
            request = {"stack": stack, "episode": episode, "seconds": seconds}
            runs[stack].append(rates(measure(size, observation, **request)))
        speeds = {}
        for stack, repeats in runs.items():
            middle = {key: median(run[key] for run in repeats) for key in repeats[0]}
            speeds[stack] = middle["cpu"]
            row(
                *(length, observation, stack, round(middle["cpu"]), round(middle["wall"])),
                *(f"{middle[part]:.2f}" for part in ("emulator", "inference", "update")),
                round(middle["peak_mb"]),
                f"{middle['distinct']:.0%}" if middle.get("distinct") else "",
                round(middle["floor"]) if "floor" in middle else "",
            )
        if length == "long":
            for peer in ("naive", "stock"):
                ratios[f"{observation}_vs_{peer}"] = round(speeds["ours"] / speeds[peer], 2)
    return ratios


def scale(steps: int) -> Figures:
    header("Steps", "CPU s", "Wall s", "Peak MB", "Distinct frames at the end")
    runs = []
    for budget in (steps, 10 * steps):
        run = measure("small", "hybrid", stack="ours", episode=256, steps=budget)
        runs.append(run)
        times = (f"{run[clock]:.1f}" for clock in ("cpu", "wall"))
        row(run["steps"], *times, round(run["peak_mb"]), f"{run['distinct']:.0%}")
    return {key: round(runs[1][key] / runs[0][key], 2) for key in ("steps", "cpu", "peak_mb")}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--size", choices=SIZES, default="large", help="of the network and of a rollout")
    add("--observations", choices=OBSERVATIONS, nargs="+", default=OBSERVATIONS)
    add("--seconds", type=float, default=6, help="least CPU time of a measurement")
    add("--rounds", type=int, default=1, help="interleaved repeats, of which medians are shown")
    add("--scaling", type=int, metavar="STEPS", help="instead, train for STEPS and 10 x STEPS")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.scaling:
        ratios = scale(arguments.scaling)
    else:
        ratios = compare(
            arguments.size, arguments.observations, arguments.seconds, arguments.rounds
        )
    print(f"Load average over the last five minutes: {os.getloadavg()[1]:.1f}")
    print(json.dumps({"ratios": ratios}))


if __name__ == "__main__":
    main()
