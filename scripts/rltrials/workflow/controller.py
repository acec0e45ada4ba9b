"""What the controller does while jobs run: hold the study, show progress, give the result."""

import os
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import cache

from rltrials.errors import UserError, exit_on_user_error, explain, warn
from rltrials.export.manifest import remove_exported
from rltrials.export.paper.destination import outdated_copies
from rltrials.monitoring.monitor import Monitor
from rltrials.monitoring.status import show_progress, study_status
from rltrials.plan.other_results import remember_folder
from rltrials.plan.registration import bind_results
from rltrials.plan.study import Study
from rltrials.reporting.terminal import print_results
from rltrials.reporting.wording import registration_status
from rltrials.storage.attempts import read_attempts
from rltrials.storage.instruction_sets import hold_children
from rltrials.storage.ledger import write_ledger
from rltrials.storage.locks import lock
from rltrials.training.devices import LOCAL_GPUS
from rltrials.workflow.dag import StudyDag
from rltrials.workflow.finished_work import keep_copies
from rltrials.workflow.keep_awake import keep_awake
from rltrials.workflow.loading import FROZEN_PLAN
from rltrials.workflow.preflight import local_gpus

# The rules whose jobs need a study's inputs, and maybe a GPU.
COMPUTING = ("prepare", "trial", "train", "evaluate", "baseline", "replay", "look")


class Controller:
    """Each of the handlers `start`, `succeed` and `fail` acts once, however often it is called."""

    def __init__(self, dag: StudyDag) -> None:
        self._dag, self._study, self._snakemake = dag, dag.study, dag.snakemake
        self._ended = threading.Event()
        self._monitor: Monitor | None = None
        self.start, self.succeed, self.fail = map(cache, (self._start, self._succeed, self._fail))
        if dag.snakemake.is_module:
            dag.snakemake.add_handler("start", self.start)
            dag.snakemake.add_handler("success", self.succeed)
            dag.snakemake.add_handler("error", self.fail)

    def _start(self) -> None:
        with exit_on_user_error():
            if not self._dag.asks_only_for_ledger():
                computing = self._snakemake.will_run(*COMPUTING)
                self._check_machine(computing)
                self._monitor = Monitor(self._study, computing)
                self._take_lock()
                bind_results(self._study.grid, self._study.registration)
                remember_folder(self._study.grid)
                remove_outdated_summaries(self._study)
                if self._snakemake.on_cluster:
                    self._wait_for_orphans()
                self._inhibitor = keep_awake()
                progress = (self._dag.grid, self._ended)
                threading.Thread(target=show_progress, args=progress, daemon=True).start()
            keep_copies(self._study)
            frozen = self._study.freeze()
            os.environ[FROZEN_PLAN] = str(frozen)
            if self._monitor:
                self._monitor.start(frozen)

    def _succeed(self) -> None:
        self._end(succeeded=True)
        files = self._study.summaries
        if results := self._study.stats():
            print(f"\nThe study {self._study.plan.study} is {registration_status(results)}")
            print_results(results)
            print()
            for path in (files.report, files.figures, files.scores, files.stats, files.ledger_md):
                if path.exists():
                    print(f"  {path}")
        else:
            print(f"\nThe results so far are in {self._study.paths.folder}.")

    def _fail(self) -> None:
        self._end(succeeded=False)
        lines = [
            f"Failed: {status.run.name}: {status.last.error}\n  Log: {status.log}"
            for status in study_status(self._dag.grid)
            if status.state == "failed" and status.last
        ]
        if lines:
            lines.append("If a seed always crashes, `rltrials fail` counts it as failed.")
        if self._snakemake.on_cluster:
            lines.append("A job that never began has its log in .snakemake/slurm_logs.")
        lines.append("The study is unfinished. The same command carries on from where it stopped.")
        print("\n" + "\n".join(lines), file=sys.stderr)

    def _end(self, succeeded: bool) -> None:
        self._ended.set()
        with suppress(OSError):  # The records are safe, and the next run writes the ledger.
            write_ledger(self._study.paths)
        if self._monitor:
            self._monitor.end(succeeded)
        try:
            for warning in outdated_copies(self._study):
                warn(warning)
        except (UserError, OSError) as error:
            warn(f"The copy in a paper may be out of date. {explain(error)}")

    def _check_machine(self, computing: bool) -> None:
        """Check what the jobs to come need, so that a figure can be redrawn anywhere."""
        recipes = self._dag.grid.recipes()
        for recipe in recipes.values() if computing else ():
            recipe.check(self._study.site())
        if self._snakemake.on_cluster and " " in sys.executable:
            raise UserError(
                f"Snakemake cannot start cluster jobs with {sys.executable}, as its path has a "
                "space. Make the environment in a path without one."
            )
        os.environ.pop(LOCAL_GPUS, None)
        if computing and not self._snakemake.on_cluster:
            hold_children(self._study.plan.instruction_set)
            os.environ[LOCAL_GPUS] = ",".join(local_gpus(self._study, self._snakemake.offered_gpus))

    def _take_lock(self) -> None:
        owner = self._study.paths.controller_lock
        self._lock = lock(owner)
        if not self._lock:
            raise UserError(
                f"Another workflow ({owner.read_text()}) is running the study in "
                f"{self._study.paths.folder}. Let it finish or stop it; `rltrials status` shows "
                "its state."
            )
        self._lock.truncate(0)
        self._lock.write(f"process {os.getpid()} on {socket.gethostname()}".encode())
        self._lock.flush()

    def _wait_for_orphans(self) -> None:
        """A second job for a run that is still going would idle in its allocation."""
        told = False
        while jobs := {
            attempt.slurm_job
            for attempt in read_attempts(self._study.paths)
            if attempt.status == "running" and attempt.slurm_job
        }:
            if not told:
                told = True
                print(
                    "Waiting for the jobs of an earlier workflow. To go on at once from their "
                    f"checkpoints, run `scancel {' '.join(sorted(jobs))}`.",
                    file=sys.stderr,
                )
            time.sleep(10)


def remove_outdated_summaries(study: Study) -> None:
    """Those of another protocol must not pass for this one's, even if it never finishes."""
    if study.protocol_file.exists():
        return
    for path in study.summaries.existing():
        path.unlink()
    for folder in (study.summaries.paper, study.summaries.cards):
        for warning in remove_exported(folder):
            warn(warning)
