"""A script that knows nothing of rltrials. It scores its step times `--gain`, plus its seed."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from neighbour import OFFSET

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
parser.add_argument("--steps", type=int)
parser.add_argument("--gain", type=float, default=1)
parser.add_argument("--checkpoint", type=Path)
parser.add_argument("--wait-at", type=int, help="the first attempt waits there for a signal")
parser.add_argument("--daemon", action="store_true")
parser.add_argument("--events", action="store_true")
parser.add_argument("--status", type=int, default=0)
arguments, others = parser.parse_known_args()
Path("argv.json").write_text(json.dumps(others))

saved = arguments.checkpoint and arguments.checkpoint / "step"
step = first = int(saved.read_text()) if saved and saved.exists() else 0


def stop(*_):
    if saved:
        saved.write_text(str(step))
    sys.exit(0)


signal.signal(signal.SIGTERM, stop)
if arguments.daemon:
    # It leaves the session, loses its parent, ignores SIGTERM, and first burns half a second.
    code = (
        "import os, pathlib, signal, time\n"
        "if os.fork(): raise SystemExit\n"
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "while time.process_time() < 0.5: pass\n"
        "pathlib.Path('daemon.tmp').write_text(str(os.getpid()))\n"
        "os.rename('daemon.tmp', 'daemon.pid')\n"
        "time.sleep(600)"
    )
    subprocess.run([sys.executable, "-c", code], start_new_session=True, check=True)
    while not Path("daemon.pid").exists():
        time.sleep(0.02)
Path("script.pid").write_text(str(os.getpid()))

if arguments.events:
    from tensorboard.summary import Writer

    writer = Writer(f"runs/from{first}")
with Path(f"log{first}.csv").open("w", buffering=1) as log:
    log.write("step,score,loss\n")
    while step < arguments.steps:
        step += 10
        score = step * arguments.gain + arguments.seed + OFFSET
        log.write(f"{step},{score},0\n")
        if arguments.events:
            writer.add_scalar("charts/score", score, step)
        if step == arguments.wait_at and not first:
            time.sleep(600)
if arguments.events:
    writer.close()
Path("action").write_text("1")
sys.exit(arguments.status)
