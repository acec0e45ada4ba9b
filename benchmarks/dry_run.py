"""The CPU time of a dry run of a large suite, and of one with ten times the seeds."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

ARMS, TASKS, SEEDS = 5, 26, (10, 100)


def dry_run_seconds(seeds: int) -> float:
    plan = {
        "study": "large",
        "question": "How long does a dry run take?",
        "environment": {"kind": "gymnasium"},
        "learner": {"kind": "sb3", "algorithm": "ppo"},
        "suite": {
            f"task{n}": {
                "environment": {"id": "CartPole-v1", "max_episode_steps": 100 + n},
                "low": 0,
                "high": 100 + n,
            }
            for n in range(TASKS)
        },
        "arms": {f"arm{n}": {"learner": {"options": {"n_epochs": n + 1}}} for n in range(ARMS)},
        "seeds": list(range(seeds)),
        "budget": 20_480,
        "hypotheses": [{"id": "H1", "arm": "arm1", "beats": "arm0"}],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan.yaml").write_text(yaml.safe_dump(plan))
        command = [Path(sys.executable).with_name("rltrials"), "run", "plan.yaml", "--dry-run"]
        before = children_seconds()
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return children_seconds() - before


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    print("| Training runs | CPU-seconds |\n|--:|--:|")
    seconds = []
    for seeds in SEEDS:
        seconds.append(dry_run_seconds(seeds))
        print(f"| {ARMS * TASKS * seeds:,} | {seconds[-1]:.1f} |", flush=True)
    print(json.dumps({"ratios": {"ten_times_the_runs": round(seconds[1] / seconds[0], 2)}}))
