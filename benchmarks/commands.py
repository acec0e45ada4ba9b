"""The CPU time of every command and Python call, on a small study and on a large one.

python benchmarks/commands.py [--runs 20 10000] [--only status verify]

One run of each study is trained, and the others are made up from it. `play` needs a window, and
is left out. A Python call is timed in a process that has imported it.
"""

import argparse
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import chdir
from pathlib import Path
from statistics import fmean

from instant_runs import write_study

from rltrials.storage.attempts import Attempt
from rltrials.storage.files import file_sha256
from rltrials.storage.runs import EvaluationRecord, TrainedRecord
from rltrials.study.grid import Grid
from rltrials.study.loading import load_grid
from rltrials.study.runs import Run

PLAN, FOLDER = Path("plan.json"), "results/instant"
ONE_RUN = "--config only_arms=[arm0] only_seeds=[0] only_tasks=[task0]"
BEFORE_RUNS = {
    "new": "new another",
    "inspect": "inspect lantern ../ram.bin",
    "prepare": "prepare plan.json",
    "estimate": "estimate plan.json --seconds 0.01",
    "register": "register plan.json",
    "run --dry-run": "run plan.json --dry-run",
    "run, one run": f"run plan.json {ONE_RUN}",
}
AFTER_RUNS = {
    "run, the summaries": "run plan.json",
    "run, nothing to do": "run plan.json",
    "run paper": "run plan.json paper",
    "run cards": "run plan.json cards",
    "status": "status plan.json",
    "verify": f"verify {FOLDER}",
    "evaluate": "evaluate plan.json --arm arm0 --seed 0 --task task0",
    "publish": "publish ../run --out ../exported",
    "track": "track plan.json --config tracking=tensorboard",
    "analyze": f"analyze {FOLDER}/scores.csv --metric return --independent-tasks --out ../out",
    "power": f"power --effect 1 --pilot {FOLDER}/scores.csv --metric return",
}
CALLS = {
    "watch, a refresh": f"read_state(Path('{FOLDER}'))",
    "load": f"study = rltrials.load('{FOLDER}')",
    "statistics": "study.arms, study.comparisons, study.tasks, study.stats, study._repr_html_()",
    **{f".{name}": f"study.{name}" for name in ("scores", "episodes", "curves", "ledger")},
    ".plot, every figure": "[(study.plot(it), study.caption(it)) for it in study.figures]",
    ".policy": "study.policy('arm0', 0, 'task0')",
    ".save": "study.save('saved')",
    "load_run": "rltrials.load_run('../run')",
    "load_policy": "rltrials.load_policy('../exported')",
    "analyze()": "rltrials.analyze(study.scores, 'return', independent_tasks=True)",
    "run(), nothing to do": "rltrials.run('plan.json')",
}
TIMED_CALLS = """
import json, os, sys
from pathlib import Path
import rltrials
from rltrials.watch.dashboard.study_state import read_state

[getattr(rltrials, name) for name in rltrials.__all__]
for name, call in json.loads(sys.argv[1]).items():
    before = sum(os.times()[:4])
    exec(call)
    print(json.dumps([name, sum(os.times()[:4]) - before]))
"""
ALWAYS = {"register", "run, one run", "run, the summaries", "publish", "load"}
"""What the others need."""


def write_plan(runs: int) -> None:
    arms, tasks = (5, 20) if runs >= 1000 else (2, 2)
    write_study(Path(), "python", runs)
    changes = {
        "arms": {f"arm{n}": {"learner": {"mean": n}} for n in range(arms)},
        "suite": {
            f"task{n}": {"environment": {"options": {"gain": 1 + n / 100}}, "low": 0, "high": 10}
            for n in range(tasks)
        },
        "seeds": list(range(runs // (arms * tasks))),
        "hypotheses": [{"id": "H1", "arm": "arm1", "beats": "arm0"}],
        "evaluation": {"episodes": 10},
        "budget": 5,
        "snapshots": 5,
    }
    PLAN.write_text(json.dumps(json.loads(PLAN.read_text()) | changes))
    Path("../ram.bin").write_bytes(bytes(8192))


def make_up(grid: Grid, real: Run) -> None:
    """Give every other run the files of this one, with other scores."""
    generator, evaluation = random.Random(0), EvaluationRecord.read(grid.evaluation_file(real))
    trained = TrainedRecord.read(real.paths.trained)
    attempts = [Attempt.read(real.paths.attempt(job, 1)) for job in ("train", "evaluate")]
    for run in (run for run in grid.runs.values() if run.name != real.name):
        paths, score = run.paths, generator.gauss(int(run.arm.name.removeprefix("arm")), 1)
        for name in evaluation.files:
            (policy := paths.folder / name).parent.mkdir(parents=True)
            policy.write_text(json.dumps(score))
            evaluation.files[name] = file_sha256(policy)
        shutil.copyfile(real.paths.curve, paths.curve)
        names = {"arm": run.arm.name, "seed": run.seed, "run": run.name, "task": run.arm.task}
        trained.model_copy(update=names).write(paths.trained)
        for entry in evaluation.evaluations:
            for episode in entry.episodes:
                episode.metrics["return"] = generator.gauss(score, 1)
            entry.scores["return"] = fmean(it.metrics["return"] or 0 for it in entry.episodes)
            entry.task = run.arm.task or ""
        evaluation.model_copy(update=names).write(grid.evaluation_file(run))
        for attempt in (it.model_copy(update=names) for it in attempts):
            attempt.write(paths.attempt(attempt.job, 1))
            attempt.write(paths.own_attempt(attempt.job, 1))


def crash(grid: Grid) -> str:
    """This and the next two return the command that their change calls for."""
    run = [*grid.runs.values()][-1]
    shutil.rmtree(run.paths.folder)
    run.paths.attempt("evaluate", 1).unlink()
    attempt = Attempt.read(file := run.paths.attempt("train", 1))
    attempt.model_copy(update={"status": "failed", "error": "made up", "steps": 0}).write(file)
    return f"fail plan.json --arm {run.arm.name} --seed {run.seed} --task {run.arm.task} --why any"


def edit_code(grid: Grid) -> str:
    with Path("dial.py").open("a") as code:
        code.write("UNUSED = 1\n")
    return "keep plan.json --why any"


def edit_plan(grid: Grid) -> str:
    PLAN.write_text(json.dumps(json.loads(PLAN.read_text()) | {"analysis": {"seed": 1}}))
    return "amend plan.json --why any"


def timed(*command: str | Path) -> tuple[float, str]:
    """The CPU seconds of all its processes, and its output."""
    before = sum(os.times()[2:4])
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return sum(os.times()[2:4]) - before, done.stdout


def measure(runs: int, only: Collection[str]) -> Iterator[tuple[str, float]]:
    """In the working folder, which must have an empty one above it."""

    def chosen(lines: dict[str, str]) -> dict[str, str]:
        wanted = (name for name in lines if not only or name in only or name in ALWAYS)
        return {name: lines[name] for name in wanted}

    def commands(lines: dict[str, str]) -> Iterator[tuple[str, float]]:
        for name, line in chosen(lines).items():
            yield name, timed(Path(sys.executable).with_name("rltrials"), *shlex.split(line))[0]

    write_plan(runs)
    yield from commands(BEFORE_RUNS)
    grid = load_grid([PLAN], {}, PLAN)[1]
    make_up(grid, real := next(iter(grid.runs.values())))
    Path("../run").symlink_to(real.paths.folder.resolve())
    yield from commands(AFTER_RUNS)
    output = timed(sys.executable, "-c", TIMED_CALLS, json.dumps(chosen(CALLS)))[1]
    yield from map(json.loads, output.splitlines())
    for name, change in (("fail", crash), ("keep", edit_code), ("amend", edit_plan)):
        if not only or name in only:
            yield from commands({name: change(grid)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[20, 10_000])
    parser.add_argument("--only", nargs="+", default=[], help="rows of the table")
    given, table = parser.parse_args(), dict[str, list[str]]()
    for runs in given.runs:
        with tempfile.TemporaryDirectory() as scratch, chdir(tempfile.mkdtemp(dir=scratch)):
            for name, seconds in measure(runs, given.only):
                print(f"{runs:,} runs, {name}: {seconds:.1f}", file=sys.stderr)
                table.setdefault(name, []).append(f"{seconds:.1f}")
    print(f"| CPU-seconds | {' | '.join(f'{runs:,} runs' for runs in given.runs)} |")
    print("|---|" + "--:|" * len(given.runs))
    for name, cells in table.items():
        print(f"| {name} | {' | '.join(cells)} |")
