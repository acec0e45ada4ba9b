"""What a second core for the environments gains, in wall time. Run it on an idle machine."""

import argparse
import json
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

from rltrials.api.component import Site
from rltrials.api.learner import BatchMember
from rltrials.plan.kinds import build_environment, build_learner

GAME = {"kind": "gameboy", "max_steps": 256, "frames_per_action": 12, "frames_held": 4}
LEARNER = {"n_envs": 8, "n_steps": 32, "batch_size": 128, "n_epochs": 4}
CASES: dict[str, tuple[dict[str, Any], str]] = {
    "cartpole": ({"kind": "gymnasium", "id": "CartPole-v1"}, "ppo"),
    "symbolic": (GAME | {"observation": "symbolic"}, "recurrent_ppo"),
    "pixel": (GAME | {"observation": "pixel"}, "recurrent_ppo"),
}


def speeds(inputs: Path, case: str, threads: int, rounds: int) -> list[tuple[float, float]]:
    """For each round of four updates, the steps a second with one core and with `threads`."""
    block, kind = CASES[case]
    environment = build_environment(block, {}, "environment")
    learner = build_learner({"kind": kind, **LEARNER}, {}, "learner")
    for recipe in environment.recipes():
        Site(inputs).folder(recipe).mkdir(parents=True, exist_ok=True)
        recipe.build(Site(inputs))

    def speed(trainer: Any) -> float:
        began = time.monotonic()
        for _ in range(4):
            trainer.update([0])
        return 4 * learner.stride / (time.monotonic() - began)

    members = [BatchMember(learner, environment, 1, 10**6)]
    with (
        closing(learner.batch_trainer(members, Site(inputs))) as alone,
        closing(learner.batch_trainer(members, Site(inputs, threads=threads))) as spread,
    ):
        return [(speed(alone), speed(spread)) for _ in range(1 + rounds)][1:]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options, ratios = parser.parse_args(), {}
    print("| Case | Steps/s on one core | With workers | Gain | Range |\n|---|--:|--:|--:|--:|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as inputs:
            pairs = speeds(Path(inputs), case, options.threads, options.rounds)
        one, more = map(median, zip(*pairs, strict=True))
        gains = [second / first for first, second in pairs]
        ratios[f"workers_{case}"] = gain = round(median(gains), 2)
        spread = f"{min(gains):.2f} to {max(gains):.2f}"
        print(f"| {case} | {one:.0f} | {more:.0f} | {gain} | {spread} |")
    print(json.dumps({"ratios": ratios}))
