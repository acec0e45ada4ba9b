"""What a run costs besides its own work: the CPU time of whole studies of runs that do nothing.

python benchmarks/instant_runs.py [--runs 4 100 1000] [--learners script python] [--no-preload]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SCRIPT = """
import random, sys

random.seed(" ".join(sys.argv[1:]))
with open("log.csv", "w") as log:
    log.write(f"step,return\\n50,{random.random()}\\n100,{random.random()}\\n")
"""
LEARNERS: dict[str, dict[str, Any]] = {
    "script": {
        "learner": {
            "kind": "command",
            "run": "python {plan}/train.py {seed} {budget}",
            "scores": {"files": "log.csv", "key": "return", "final": "last"},
        },
        "arms": {"a": {}, "b": {"learner": {"arguments": ["b"]}}},
        "budget": 100,
    },
    "python": {
        "environment": {"kind": "gymnasium", "id": "dial:Dial", "max_episode_steps": 1},
        "learner": {"kind": "dial:Guess"},
        "arms": {"a": {}, "b": {"learner": {"mean": 1}}},
        "baselines": [],
        "evaluation": {"episodes": 3},
        "budget": 2,
    },
}


def write_study(folder: Path, learner: str, runs: int, preload: bool = True) -> None:
    plan = LEARNERS[learner] | {
        "study": "instant",
        "seeds": list(range(runs // 2)),
        "snapshots": 2,
        "hypotheses": [{"id": "H1", "arm": "b", "beats": "a"}],
        "resources": {"preload": preload},
    }
    (folder / "plan.json").write_text(json.dumps(plan))
    if learner == "script":
        (folder / "train.py").write_text(SCRIPT)
    else:
        dial = Path(__file__).parents[1] / "tests/workflow/dial.py"
        (folder / dial.name).write_text(dial.read_text())


def measure(learner: str, runs: int, preload: bool) -> tuple[float, int]:
    """The CPU seconds of all processes from the command to the report, and the files left."""
    with tempfile.TemporaryDirectory() as scratch:
        write_study(folder := Path(scratch), learner, runs, preload)
        command = [Path(sys.executable).with_name("rltrials"), "run", "plan.json"]
        before = sum(os.times()[2:4])
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)
        return sum(os.times()[2:4]) - before, sum(path.is_file() for path in folder.rglob("*"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--no-preload", action="store_true", help="without the fork server")
    given = parser.parse_args()
    print("| Learner | Runs | CPU-seconds | For each run | Files |\n|---|--:|--:|--:|--:|")
    for learner in given.learners:
        for runs in given.runs:
            seconds, files = measure(learner, runs, not given.no_preload)
            row = f"{learner} | {runs:,} | {seconds:.1f} | {seconds / runs:.2f} | {files:,}"
            print(f"| {row} |", flush=True)
