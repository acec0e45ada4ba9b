"""The CPU time and peak memory of `rltrials analyze` on TensorBoard logs, figures included.

The peer is TensorBoard's EventAccumulator, which only loads the files, timed on a few of them.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

TAG = "charts/episodic_return"
ARMS, TASKS = 4, 5
DISTINCT_FILES = 7
"""TensorBoard's writer is slow, so the runs are hard links to this many files."""


def write_events(path: Path, points: int, seed: int) -> None:
    """A return at the end of each episode, so that no two files share their steps."""
    random = np.random.default_rng(seed)
    steps = random.integers(50, 150, points).cumsum()
    returns = np.linspace(0, 1000, points) + random.normal(0, 100, points)
    with path.open("wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for step, value in zip(steps.tolist(), returns.tolist(), strict=True):
            summary = {"value": [{"tag": TAG, "simple_value": value}]}
            writer.write(Event(wall_time=step, step=step, summary=summary).SerializeToString())


def analyze(folder: Path, files: list[Path], runs: int) -> tuple[float, float]:
    """CPU-seconds, and peak megabytes."""
    names = itertools.product(range(TASKS), range(ARMS), range(runs // (ARMS * TASKS)))
    for (task, arm, seed), file in zip(names, itertools.cycle(files), strict=False):
        run = folder / f"runs/task{task}__arm{arm}__{seed}__1700000000"
        run.mkdir(parents=True)
        (run / file.name).hardlink_to(file)
    command = [sys.executable, "-c", "from rltrials.cli import main; main()", "analyze"]
    command += ["runs/{task}__{arm}__{seed}__*", "--metric", TAG, "--final", "10%", "--out", "out"]
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen(command, cwd=folder, env=one_thread, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return usage.ru_utime + usage.ru_stime, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[200, 2000], help="runs to analyse")
    parser.add_argument("--points", type=int, default=10_000, help="points in each file")
    options = parser.parse_args()
    if options.points < 1 or any(runs < 1 or runs % (ARMS * TASKS) for runs in options.files):
        parser.error(f"--files must be multiples of {ARMS * TASKS}, and --points at least 1")
    with tempfile.TemporaryDirectory() as temporary:
        files = [Path(temporary, f"events.out.tfevents.{i}") for i in range(DISTINCT_FILES)]
        for seed, file in enumerate(files):
            write_events(file, options.points, seed)
        began = time.process_time()
        for file in files:
            EventAccumulator(str(file), size_guidance={"scalars": 0}).Reload()
        peer = (time.process_time() - began) / len(files)
        print(f"{'files':>6}{'CPU s':>8}{'ms a file':>11}{'peak MB':>9}")
        each = []
        for index, runs in enumerate(options.files):
            seconds, megabytes = analyze(Path(temporary, str(index)), files, runs)
            each.append(seconds / runs)
            print(f"{runs:>6}{seconds:>8.1f}{1000 * each[-1]:>11.1f}{megabytes:>9.0f}", flush=True)
    print(f"EventAccumulator loads a file in {1000 * peer:.0f} ms.")
    ratios = {"event_accumulator": peer / each[0], "time_a_file_last_to_first": each[-1] / each[0]}
    print(json.dumps({"ratios": {name: round(ratio, 2) for name, ratio in ratios.items()}}))


if __name__ == "__main__":
    main()
