"""What a large project adds to a repeated dry run, and whether its data is copied."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from dry_run import children_seconds

FILES, GIGABYTES, ROUNDS = (0, 5_000, 50_000), 10, 3
PLAN = """
study: large
learner:
  kind: command
  run: python -S {plan}/train.py {seed} {budget}
  scores: {files: log.csv, key: score, final: last}
arms: {a: {}, b: {learner: {options: {rate: 2}}}}
seeds: [1]
budget: 10
"""
# It imports by a name that it computes, so every module counts.
SCRIPT = """
import importlib, sys
if len(sys.argv) > 9: importlib.import_module(sys.argv[9])
open("log.csv", "w").write("step,score\\n10,1\\n")
"""
MODULE = "import os\n" + "".join(f"def f{n}(x):\n    return x + {n}, 'key{n}'\n" for n in range(20))


def make_project(folder: Path, files: int) -> None:
    """Half of them are modules, and half are configs. The data is sparse."""
    (folder / "plan.yaml").write_text(PLAN)
    (folder / "train.py").write_text(SCRIPT)
    for number in range(files):
        top, name, text = ("conf", "yaml", "rate: 1\n") if number % 2 else ("code", "py", MODULE)
        (place := folder / top / f"part{number // 100}").mkdir(parents=True, exist_ok=True)
        (place / f"file{number}.{name}").write_text(f"{text}# {number}\n")
    for number in range(GIGABYTES if files else 0):
        with (folder / f"shard{number}.bin").open("wb") as file:
            file.truncate(10**9)


def measure(files: int) -> tuple[float, float, float]:
    """CPU-seconds of the first and of a later dry run, and the megabytes that a run writes."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "project")).mkdir()
        make_project(folder, files)

        def seconds(*words: str) -> float:
            before = children_seconds()
            subprocess.run(
                [Path(sys.executable).with_name("rltrials"), "run", "plan.yaml", *words],
                cwd=folder,
                env=os.environ | {"XDG_CACHE_HOME": scratch},
                check=True,
                capture_output=True,
            )
            return children_seconds() - before

        first, later = seconds("--dry-run"), min(seconds("--dry-run") for _ in range(ROUNDS))
        seconds("results/large/scores.csv")
        return first, later, sum(it.lstat().st_size for it in folder.glob("results/**/*")) / 1e6


if __name__ == "__main__":
    print("| Files | First dry run | Later dry run | MB written by a run |\n|--:|--:|--:|--:|")
    later = []
    for files in map(int, sys.argv[1:] or FILES):
        first, again, megabytes = measure(files)
        later.append(again)
        print(f"| {files:,} | {first:.1f} | {again:.1f} | {megabytes:.0f} |", flush=True)
    print(json.dumps({"ratios": {"large_project": round(later[1] / later[0], 2)}}))
