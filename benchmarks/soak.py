"""Kill a study with SIGKILL at random moments, and check that nothing is lost.

python benchmarks/soak.py [--kills 20] [--seed 0]
"""

import argparse
import csv
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

SNAKEFILE = Path(__file__).parents[1] / "Snakefile"
PLAN = {
    "study": "soak",
    "environment": {"kind": "gameboy", "observation": "hybrid", "max_steps": 100},
    "learner": {"kind": "recurrent_ppo", "n_steps": 32, "n_epochs": 2, "schedule": "linear"}
    | {"normalize_observations": True, "normalize_rewards": True},
    "arms": {"hybrid": {}},
    "seeds": [1, 2],
    "budget": 8192,
    "evaluation": {"episodes": 4, "actions": "sampled"},
    "resources": {"checkpoint_seconds": 0.5},
}


def start(folder: Path, plan: dict[str, Any]) -> subprocess.Popen[bytes]:
    folder.mkdir(exist_ok=True)
    (folder / "plan.json").write_text(json.dumps(plan))
    command = [sys.executable, "-m", "rltrials.workflow", "results/soak/scores.csv"]
    command += ["--cores", "2", "--snakefile", str(SNAKEFILE), "--configfile", "plan.json"]
    with (folder / "output.log").open("a") as log:
        return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True)


def finish(workflow: subprocess.Popen[bytes], folder: Path) -> str:
    assert workflow.wait() == 0, (folder / "output.log").read_text()
    return (folder / "results/soak/scores.csv").read_text()


def kill(workflow: subprocess.Popen[bytes]) -> set[Path]:
    """Kill the workflow and its jobs. Returns the attempt logs that they held open."""
    os.killpg(workflow.pid, signal.SIGSTOP)
    logs = set()
    for job in psutil.Process(workflow.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            logs |= {Path(file.path) for file in job.open_files()}
    os.killpg(workflow.pid, signal.SIGKILL)
    workflow.wait()
    return {log for log in logs if log.match("attempts/*.log")}


def check_ledger(folder: Path, seen: set[Path]) -> Counter[str]:
    study = (folder / "results/soak").resolve()
    with (study / "ledger.csv").open() as file:
        rows = list(csv.DictReader(file))
    listed = {study / row["run"] / f"attempts/{row['job']}-{row['attempt']}.log" for row in rows}
    assert seen | set(study.rglob("attempts/*.log")) <= listed, "an attempt is not in the ledger"
    assert {row["status"] for row in rows} <= {"done", "killed"}
    return Counter(f"{row['job']} {row['status']}" for row in rows)


def soak(scratch: Path, kills: int, seed: int, size: dict[str, Any]) -> dict[str, int]:
    plan, moments = PLAN | size, random.Random(seed)
    began = time.monotonic()
    expected = finish(start(scratch / "calm", plan), scratch / "calm")
    # Long enough for jobs to get past their start-up, and so for the study to move on.
    window = (time.monotonic() - began) / max(kills / 5, 1.5)
    counts: Counter[str] = Counter()
    while counts["kills"] < kills:  # A study that ends before its share of kills is run again.
        folder, seen = scratch / f"killed-{counts['studies']}", set()
        workflow = start(folder, plan)
        while counts["kills"] < kills:
            with suppress(subprocess.TimeoutExpired):
                workflow.wait(moments.uniform(0, window))
                break
            seen |= kill(workflow)
            counts["kills"] += 1
            workflow = start(folder, plan)
        assert finish(workflow, folder) == expected, "the scores differ"
        subprocess.run(
            [*workflow.args[:3], "results/soak/ledger.csv", *workflow.args[4:]],
            cwd=folder,
            check=True,
            capture_output=True,
        )
        counts += check_ledger(folder, seen) + Counter(studies=1)
    return dict(counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    scratch = Path(tempfile.mkdtemp())
    print(f"Working in {scratch}, which is kept if anything fails.")
    print(json.dumps(soak(scratch, options.kills, options.seed, size={})))
    shutil.rmtree(scratch)
    print("The scores equal the undisturbed study's, and every attempt is in the ledger.")
