"""Kill a study with SIGKILL at random moments, and check that nothing is lost.

python benchmarks/soak.py [--kills 100] [--seed 0]

The study has a suite, stages, an arm that trains in batches and an off-policy arm. Half the kills
strike the whole workflow, and half the process of one job, which Snakemake then starts again. The
undisturbed study trains each run alone.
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
AWAKE = (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING)
PLAN = {
    "study": "soak",
    "environment": {"kind": "gymnasium", "max_episode_steps": 50},
    "suite": {
        "Pendulum-v1": {"low": -500, "high": 0},
        "MountainCarContinuous-v0": {"low": -5, "high": 0},
    },
    "arms": {
        "ppo": {"learner": {"kind": "ppo", "n_envs": 2, "n_steps": 32, "schedule": "linear"}},
        "sac": {
            "learner": {"kind": "sb3", "algorithm": "sac", "normalize": True}
            | {"options": {"train_freq": 8, "batch_size": 32, "policy_kwargs": {"net_arch": [16]}}}
        },
    },
    "baselines": [],
    "seeds": [1, 2, 3, 4],
    "stages": 3,
    "budget": 1024,
    "snapshots": 2,
    "evaluation": {"episodes": 4, "actions": "sampled"},
    # The first look leaves it open, so a second stage follows.
    "hypotheses": [{"id": "H1", "arm": "sac", "non_inferior_to": "ppo", "margin": 0.01}],
    "resources": {"checkpoint_seconds": 0.1},
}


def start(folder: Path, plan: dict[str, Any]) -> subprocess.Popen[bytes]:
    folder.mkdir(exist_ok=True)
    (folder / "plan.json").write_text(json.dumps(plan))
    command = [sys.executable, "-m", "rltrials.workflow", "results/soak/scores.csv"]
    command += ["--cores", "2", "--retries", "99"]
    command += ["--snakefile", str(SNAKEFILE), "--configfile", "plan.json"]
    with (folder / "output.log").open("a") as log:
        return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True)


def finish(workflow: subprocess.Popen[bytes], folder: Path) -> str:
    assert workflow.wait() == 0, (folder / "output.log").read_text()
    return (folder / "results/soak/scores.csv").read_text()


def attempts_open(workflow: subprocess.Popen[bytes]) -> dict[Path, psutil.Process]:
    """The logs of the attempts that its jobs are at, as the operating system sees it."""
    found = {}
    with suppress(psutil.NoSuchProcess):
        for job in psutil.Process(workflow.pid).children(recursive=True):
            with suppress(psutil.Error):
                found |= {Path(file.path): job for file in job.open_files()}
    # A batch opens its logs only now and then, but each run's curve all the time.
    for curve, job in [(file, job) for file, job in found.items() if file.name == "curve.jsonl"]:
        logs = curve.parent.glob("attempts/train-*.log")
        found |= dict.fromkeys(sorted(logs, key=lambda log: (len(log.name), log))[-1:], job)
    return {log: job for log, job in found.items() if log.match("attempts/*.log")}


def stop(workflow: subprocess.Popen[bytes]) -> None:
    """Wait for all to stop, as a fork that spans SIGSTOP and SIGCONT leaves a stopped child."""
    os.killpg(workflow.pid, signal.SIGSTOP)
    for process in psutil.process_iter():
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            # The parent of a vfork waits in disk sleep, and cannot stop before its child goes on.
            while os.getpgid(process.pid) == workflow.pid and process.status() in AWAKE:
                time.sleep(0.001)


def kill(workflow: subprocess.Popen[bytes], whole: bool) -> set[Path]:
    """Returns the logs of the attempts that it ended."""
    stop(workflow)
    jobs = attempts_open(workflow)
    if whole:
        os.killpg(workflow.pid, signal.SIGKILL)
        workflow.wait()
        return set(jobs)
    if victim := jobs and jobs[min(jobs)]:
        victim.kill()
    os.killpg(workflow.pid, signal.SIGCONT)
    return {log for log, job in jobs.items() if job == victim}


def check_ledger(folder: Path, seen: set[Path], budget: int) -> Counter[str]:
    study = (folder / "results/soak").resolve()
    with (study / "ledger.csv").open() as file:
        rows = list(csv.DictReader(file))
    listed = {study / row["run"] / f"attempts/{row['job']}-{row['attempt']}.log" for row in rows}
    assert seen | set(study.rglob("attempts/*.log")) <= listed, "an attempt is not in the ledger"
    spared = [row for row in rows if row["status"] == "interrupted" and row["batch"] != "1"]
    ends = {(row["status"], row["signal"]) for row in rows if row not in spared}
    assert ends <= {("done", ""), ("killed", ""), ("failed", "SIGKILL")}
    steps: Counter[str] = Counter()
    for row in rows:
        if row["job"] == "train":
            steps[row["run"]] += int(row["steps"])
    assert min(steps.values()) >= budget, "the ledger lacks steps that were trained"
    jobs = (row["job"] if row["batch"] == "1" else "batched" for row in rows)
    return Counter(f"{job} {row['status']}" for job, row in zip(jobs, rows, strict=True))


def soak(scratch: Path, kills: int, seed: int, size: dict[str, Any]) -> dict[str, int]:
    plan, moments = PLAN | size, random.Random(seed)
    calm = scratch / "calm"
    alone = {"resources": plan["resources"] | {"train": {"seeds_per_job": 1}}}
    expected = finish(start(calm, plan | alone), calm)
    assert not plan["stages"] or any(calm.rglob("look-2.json")), "the study had only one stage"
    attempts = (json.loads(path.read_text()) for path in calm.glob("results/*/attempts/**/*.json"))
    # So that the kills are spread over the whole study.
    window = sum(attempt["wall_seconds"] for attempt in attempts) / kills * 1.3
    counts: Counter[str] = Counter()
    while counts["kills"] < kills:  # A study that ends before its share of kills is run again.
        folder, seen = scratch / f"killed-{counts['studies']}", set()
        workflow = start(folder, plan)
        while counts["kills"] < kills:
            # Start-up would otherwise take most of the kills.
            while workflow.poll() is None and not attempts_open(workflow):
                time.sleep(0.2)
            with suppress(subprocess.TimeoutExpired):
                workflow.wait(moments.uniform(0, window))
                break
            seen |= (ended := kill(workflow, whole := counts["kills"] % 2 == 0))
            counts["kills"] += whole or bool(ended)
            if whole:
                workflow = start(folder, plan)
        assert finish(workflow, folder) == expected, "the scores differ"
        subprocess.run(
            [*workflow.args[:3], "results/soak/ledger.csv", *workflow.args[4:]],
            cwd=folder,
            check=True,
            capture_output=True,
        )
        counts += check_ledger(folder, seen, plan["budget"]) + Counter(studies=1)
    return dict(counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    scratch = Path(tempfile.mkdtemp())
    print(f"Working in {scratch}, which is kept if anything fails.")
    print(json.dumps(soak(scratch, options.kills, options.seed, size={})))
    shutil.rmtree(scratch)
    print("The scores equal the undisturbed study's, and every attempt is in the ledger.")
