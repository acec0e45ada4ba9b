"""The CPU time of a study of many short jobs, with the fork server and without it.

python benchmarks/fork_server.py [--seeds 10]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
LEARNERS = {
    "without torch": {
        "environment": {"kind": "gymnasium", "id": "dial:Dial", "max_episode_steps": 1},
        "learner": {"kind": "dial:Guess"},
        "arms": {"a": {}, "b": {"learner": {"mean": 1}}},
        "budget": 2,
    },
    "with torch": {
        "environment": {"kind": "gymnasium", "id": "CartPole-v1"},
        "learner": {"kind": "ppo", "n_envs": 1, "n_steps": 32, "batch_size": 32, "n_epochs": 1},
        "arms": {"a": {}, "b": {"learner": {"learning_rate": 0.01}}},
        "budget": 128,
    },
}


def measure(plan: dict[str, Any]) -> tuple[float, str]:
    """The CPU seconds of all processes from the command to scores.csv, and that file."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(ROOT / "tests/workflow/dial.py", folder)
        (folder / "plan.json").write_text(json.dumps(plan))
        command = [sys.executable, "-m", "rltrials.workflow", "results/short/scores.csv"]
        before = sum(os.times()[2:4])
        subprocess.run(
            [*command, "--cores", "1", "--configfile", "plan.json"],
            cwd=folder,
            check=True,
            capture_output=True,
        )
        return sum(os.times()[2:4]) - before, (folder / "results/short/scores.csv").read_text()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = list(range(1, parser.parse_args().seeds + 1))
    common = {"study": "short", "seeds": seeds, "baselines": [], "snapshots": 2}
    for name, plan in LEARNERS.items():
        plan = common | plan | {"evaluation": {"episodes": 3}}
        forked, scores = measure(plan)
        fresh, expected = measure(plan | {"resources": {"preload": False}})
        assert scores == expected, "the scores differ"
        print(f"{name}: {forked:.1f} CPU-seconds with the server, and {fresh:.1f} without it")
