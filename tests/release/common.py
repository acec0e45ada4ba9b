"""What write.py and the tests both do, through the public interface alone."""

import csv
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import rltrials

HERE = Path(__file__).parent
COMMAND = [sys.executable, Path(sys.executable).with_name("rltrials")]
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
NAME = re.compile(
    r"(?m)^results/[^/]+/("
    r"inputs/[^/\s]+|trials/[^/\s]+/[^/\s]+|(?:runs|baselines)/\S+/evaluation-\w+\.json)"
)


def cli(folder, *arguments):
    options = {"cwd": folder, "env": ENVIRONMENT, "capture_output": True, "text": True}
    done = subprocess.run([*COMMAND, *arguments], **options, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def summaries(study):
    """The targets that `verify` and `load` read. They leave out the slow figures."""
    files = ("scores.csv", "episodes.csv", "ledger.csv", "stats.json")
    return [f"results/{study}/{file}" for file in files]


def budget_of(arm, plan):
    return plan["arms"][arm].get("budget", plan["budget"])


def unpack(name, folder):
    """`name` is like format-1/table."""
    with tarfile.open(HERE / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def table(file):
    with file.open() as lines:
        return list(csv.DictReader(lines))


def names(plan, folder):
    """The hashed paths of a plan, from Snakemake's list of the files that it would make."""
    return sorted(set(NAME.findall(cli(folder, "run", plan, "--summary"))))


def actions(export):
    policy, taken = rltrials.load_policy(export), []
    with policy.make_environment() as env:
        for seed in (1, 2):
            policy.reset(seed)
            observation, _ = env.reset(seed=seed)
            over = False
            while not over:
                action = policy(observation)
                taken.append(str(int(action)))
                observation, _, terminated, truncated, _ = env.step(action)
                over = terminated or truncated
        # A barely trained policy may act alike on all that it meets, so show it more.
        env.observation_space.seed(0)
        taken += [str(int(policy(env.observation_space.sample()))) for _ in range(40)]
    return "".join(taken)
