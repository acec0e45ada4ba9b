"""A script that trains several seeds. Each scores its step, plus 1,000 times its seed."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--seeds", type=int, nargs="+")
parser.add_argument("--steps", type=int)
parser.add_argument("--calls", type=Path, help="gets a line for each process")
parser.add_argument("--checkpoint", type=Path)
parser.add_argument("--wait-at", type=int, help="the first process waits there for a signal")
parser.add_argument("--fault", default="")
parser.add_argument("--victim", type=int)
parser.add_argument("--fault-at", type=int, default=70)
parser.add_argument("--gain", type=float, default=0)
arguments = parser.parse_args()
seeds, fault, victim = arguments.seeds, arguments.fault, arguments.victim

saved = arguments.checkpoint and arguments.checkpoint / "step"
step = first = int(saved.read_text()) if saved and saved.exists() else 0
waits = not arguments.calls.exists()
with arguments.calls.open("a") as calls:
    print(*seeds, *["from", first] * bool(first), file=calls)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def append(name, header, *row):
    is_new = not Path(name).exists()
    with Path(name).open("a") as log:
        log.write(f"{header}\n" * is_new + ",".join(map(str, row)) + "\n")


while step < arguments.steps:
    step += 10
    for position, seed in enumerate(seeds):
        if (fault, seed) == ("skips", victim) or (fault == "first only" and position):
            continue
        score = 7.123456789 if fault == "same" else step + 1000 * seed + arguments.gain
        if seed == victim and step >= arguments.fault_at and fault in ("nan", "stops at nan"):
            score = "nan"
        label = position if fault.startswith("positions") else seed
        if fault == "positions with a gap" and not position and len(seeds) > 1:
            continue
        Path(f"seed{label}").mkdir(exist_ok=True)
        append("log.csv", "seed,global_step,score", label, step, score)
        append(f"seed{label}/log.csv", "step,score", step, score)
    if saved:
        saved.write_text(str(step))
    if step == arguments.wait_at and waits:
        time.sleep(600)
    if victim in seeds and step == arguments.fault_at and fault in ("crashes", "stops at nan"):
        sys.exit(fault == "crashes")
for seed in seeds if not fault.startswith("positions") else ():
    Path(f"seed{seed}").mkdir(exist_ok=True)
    Path(f"seed{seed}/action").write_text(str(seed % 2))
    Path(f"seed{seed}/weights.npy").write_bytes(os.urandom(4096))
