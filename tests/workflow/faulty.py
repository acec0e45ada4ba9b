"""The dial, with faults that the variable FAULTS switches on: `segv@train runs/a/2,...`."""

import os
import sys
import time
from contextlib import suppress

import dial

JOB = " ".join(sys.argv[1:3])
FAULTS = dict(fault.split("@")[::-1] for fault in os.environ.get("FAULTS", "@-").split(","))
FAULT = next((kind for where, kind in FAULTS.items() if JOB.startswith(where)), "")
GPUS_AT_IMPORT = os.environ.get("CUDA_VISIBLE_DEVICES")

if FAULT == "import":
    raise RuntimeError("no module today")


class Dial(dial.Dial):
    def __init__(self, **options):
        super().__init__(**options)
        print(f"The dial is made, with the GPUs {GPUS_AT_IMPORT}.", flush=True)
        if FAULT == "hang":
            with suppress(KeyboardInterrupt):  # As training does, to finish its update.
                time.sleep(1e6)
            print("Interrupted once.", flush=True)
            time.sleep(1e6)
        if FAULT == "exit":
            os._exit(3)
        if FAULT in ("segv", "oom"):
            os.kill(os.getpid(), 11 if FAULT == "segv" else 9)


class Guess(dial.Guess):
    """So that reading the plan imports this module."""
