"""`python -m rltrials.watch.sink_process PLAN KIND NAME` feeds a tracker or a channel.

A byte on its input asks it to sync and exit. The end of its input, which comes however the
controller dies, leaves it only a moment for that.
"""

import logging
import os
import sys
import threading
import time
from pathlib import Path

from rltrials.errors import explain
from rltrials.storage.locks import lock
from rltrials.storage.secrets import without_secrets
from rltrials.study.study import Study
from rltrials.watch.alerts.channels import Channel
from rltrials.watch.trackers.sync import TrackerSync

POLL_SECONDS = 5
LONGEST_PAUSE_SECONDS = 300
ORPHAN_SECONDS = 3


def main(plan: str, kind: str, name: str) -> None:
    # Only our own words reach the terminal. What libraries and their helpers print is logged.
    terminal = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    stopping = threading.Event()
    threading.Thread(target=_watch_stdin, args=[stopping], daemon=True).start()
    study = Study.thaw(Path(plan))
    while not (held := lock(study.paths.sink(kind, name, "lock"))):
        time.sleep(0.5)
    if kind == "channel":
        logging.disable()  # HTTP libraries quote URLs.
    sink = Channel(study, name) if kind == "channel" else TrackerSync(study, name)
    pause, warned, final = POLL_SECONDS, False, False
    with held:
        while not final:
            final = stopping.is_set()
            try:
                faults = list(sink.sync(final))
            except Exception as error:  # noqa: BLE001 (a full disk, say, may pass)
                faults = [without_secrets(explain(error))]
            for fault in dict.fromkeys(faults):
                print(f"{time.ctime()}: {fault}", file=sys.stderr, flush=True)
            if faults and not warned:
                warned = True
                print(
                    f"Warning: the {kind} {name} is failing, which harms no run. What it misses "
                    f"is kept and tried again. {faults[0]}",
                    file=terminal,
                )
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS) if faults else POLL_SECONDS
            stopping.wait(pause)


def _watch_stdin(stopping: threading.Event) -> None:
    os.read(0, 1)
    stopping.set()
    os.read(0, 1)
    time.sleep(ORPHAN_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
