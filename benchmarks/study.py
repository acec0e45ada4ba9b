"""The CPU time of a small CartPole study, beside its steps in one bare script.

The script trains the same ten runs with Stable-Baselines3's PPO. It evaluates nothing, and makes
no statistics, figures or report.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

PLAN = """
study: cartpole
environment: {kind: gymnasium, id: CartPole-v1}
learner: {kind: ppo}
arms:
  short: {learner: {n_steps: 32}}
  long: {learner: {n_steps: 128}}
seeds: [1, 2, 3, 4, 5]
budget: 4096
hypotheses:
  - {id: H1, arm: long, beats: short}
"""
BARE_SCRIPT = """
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

for n_steps in (32, 128):
    for seed in (1, 2, 3, 4, 5):
        envs = make_vec_env("CartPole-v1", 4, seed)
        PPO("MlpPolicy", envs, n_steps=n_steps, seed=seed, device="cpu").learn(4096)
"""


def cpu_seconds(folder: Path, *command: str | Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(folder: Path) -> None:
    (folder / "cartpole.yaml").write_text(PLAN)
    bare = cpu_seconds(folder, sys.executable, "-c", BARE_SCRIPT)
    study = cpu_seconds(folder, Path(sys.executable).with_name("rltrials"), "run", "cartpole.yaml")
    spent = {"train": 0.0, "evaluate": 0.0, "replay": 0.0}
    for path in (folder / "results/cartpole/attempts").rglob("*.json"):
        attempt = json.loads(path.read_text())
        spent[attempt["job"]] += attempt["cpu_seconds"]
    rows = {"The bare script": bare, "The whole study": study}
    rows |= {f"  its `{job}` jobs": seconds for job, seconds in spent.items()}
    rows["  Snakemake, statistics, figures and the report"] = study - sum(spent.values())
    print("| What | CPU-seconds |\n|---|--:|")
    for name, seconds in rows.items():
        print(f"| {name} | {seconds:.1f} |")
    print(json.dumps({"ratios": {"study_vs_bare_script": round(study / bare, 2)}}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
