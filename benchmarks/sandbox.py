"""Time a graded run in the sandbox, against starting a fresh interpreter for each run.

The peer is the usual way to grade code: it has no confinement, and runs only our own functions.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

from rltrials_studies.code.bank import grade
from rltrials_studies.code.sandbox import Sandbox
from rltrials_studies.code.tasks import Task, read_bundled


def fresh_interpreter(task: Task) -> bool:
    program = "\n".join([task.code, *(f"assert {c.text(task.function)}" for c in task.cases)])
    return subprocess.run([sys.executable, "-I", "-S", "-c", program]).returncode == 0


def milliseconds(solves: Callable[[Task], bool], task: Task) -> float:
    began = time.perf_counter()
    if not solves(task):
        raise RuntimeError(f"{task.name} failed its own cases")
    return 1000 * (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="passes over the bundled functions")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    began = time.perf_counter()
    with Sandbox() as sandbox:
        print(f"{sandbox.protection}: started and checked in {time.perf_counter() - began:.2f} s")
        ways = {
            "sandbox": lambda task: grade(sandbox, task, task.code).solved,
            "fresh interpreter": fresh_interpreter,
        }
        times: dict[str, list[float]] = {name: [] for name in ways}
        for task in read_bundled() * rounds:
            for name, solves in ways.items():
                times[name].append(milliseconds(solves, task))
    medians = {name: statistics.median(each) for name, each in times.items()}
    print(f"{'ms a run':<18}{'median':>8}{'95%':>8}")
    for name, each in times.items():
        print(f"{name:<18}{medians[name]:>8.1f}{statistics.quantiles(each, n=20)[-1]:>8.1f}")
    print(f"Load average over the last five minutes: {os.getloadavg()[1]:.1f}")
    ratio = round(medians["fresh interpreter"] / medians["sandbox"], 2)
    print(json.dumps({"ratios": {"fresh_interpreter": ratio}}))


if __name__ == "__main__":
    main()
