"""How `rltrials run` and `rltrials.run` start the workflow. The second runs this module."""

import os
import signal
import sys
import threading
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from rltrials.api.settings.yaml_reader import read_yaml
from rltrials.errors import UserError
from rltrials.study.loading import names_a_study
from rltrials.workflow.bundle import BUNDLE


def run_arguments(plan: Path, given: Sequence[str], slurm: bool) -> list[str]:
    """Snakemake's, from a plan and the words after it: overlays, then targets, then flags."""
    if not names_a_study(read_yaml(plan)):
        raise UserError(f"{plan} names no `study`, so it is an overlay. Name the plan first.")
    overlays = list(
        takewhile(lambda word: word.endswith((".yaml", ".yml")) and word[0] != "-", given)
    )
    rest = list(given[len(overlays) :])
    profiles = {f"profiles/{folder.name}": folder for folder in (BUNDLE / "profiles").iterdir()}
    rest = [word if Path(word).exists() else str(profiles.get(word, word)) for word in rest]
    rest += ["--profile", str(profiles["profiles/slurm"])] if slurm else []
    targets = list(takewhile(lambda word: not word.startswith("-"), rest))
    return [*targets, "--configfile", str(plan), *overlays, *rest[len(targets) :]]


def _stop_with_caller() -> None:
    """Our input closes when the caller dies, as a kernel that is restarted does."""
    caller = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        os.read(caller, 1)
        os.killpg(os.getpid(), signal.SIGINT)

    # A caller in the background hands down that it ignores interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    from rltrials.workflow.__main__ import main

    _stop_with_caller()
    main(sys.argv[1:])
