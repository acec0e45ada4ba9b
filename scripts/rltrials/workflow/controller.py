"""What the controller does while jobs run: hold the study, show progress, give the result."""

import os
import signal
import socket
import sys
from collections import Counter
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import IO

from rltrials.api.learner import Learner
from rltrials.errors import UserError, abridged, exit_on_user_error, explain, warn
from rltrials.jobs.allocation import DEADLINE
from rltrials.jobs.devices import LOCAL_GPUS
from rltrials.jobs.processes.client import ADDRESS
from rltrials.jobs.processes.fork_server import ForkServer
from rltrials.jobs.processes.preloading import PRELOADED
from rltrials.migration.folder import is_old, mark
from rltrials.provenance.machine import hold_children
from rltrials.report.own_files import (
    is_drawn_as,
    own_summaries,
    remove_outdated_summaries,
    require_room,
    store_presentation,
    summary_files,
    update_ledger,
)
from rltrials.report.paper.destination import outdated_copies
from rltrials.report.problems import describe
from rltrials.report.terminal import print_results
from rltrials.report.text.wording import registration_status
from rltrials.storage.attempts import read_attempts
from rltrials.storage.files import require_writable
from rltrials.storage.locks import is_held, lock
from rltrials.storage.presentation import Presentation
from rltrials.study.other_results import remember_folder
from rltrials.study.presentation import study_presentation
from rltrials.study.registration import bind_results
from rltrials.study.spared import remove_placeholders
from rltrials.watch.monitor import Monitor
from rltrials.watch.status import current_problems, study_status
from rltrials.watch.terminal import ProgressDisplay
from rltrials.workflow.cluster import wait_for_orphans
from rltrials.workflow.dag import StudyDag
from rltrials.workflow.finished_work import complete_ledger, reset_future_times
from rltrials.workflow.loading import FROZEN_PLAN
from rltrials.workflow.machine import keep_awake, local_gpus, warn_of_memory

# The rules whose jobs need a study's inputs, and maybe a GPU.
COMPUTING = ("prepare", "trial", "train", "evaluate", "baseline", "replay", "look")


class Controller:
    """Each of the handlers `start`, `succeed` and `fail` acts once, however often it is called."""

    def __init__(self, dag: StudyDag) -> None:
        self._dag, self._study, self._snakemake = dag, dag.study, dag.snakemake
        self._progress: ProgressDisplay | None = None
        self._fork_server: ForkServer | None = None
        self._monitor: Monitor | None = None
        self._lock: IO[bytes] | None = None
        self.start, self.succeed, self.fail = map(cache, (self._start, self._succeed, self._fail))
        dag.snakemake.replace_job_table(lambda: print(_job_summary(dag), file=sys.stderr))
        if dag.snakemake.is_controller:
            dag.snakemake.before_dag(self._guard_files)
            dag.snakemake.before_dag(self._ready_folder)
        if dag.snakemake.is_module:
            dag.snakemake.add_handler("start", self.start)
            dag.snakemake.add_handler("success", self.succeed)
            dag.snakemake.add_handler("error", self.fail)

    @cached_property
    def _presentation(self) -> Presentation:
        return study_presentation(self._study.grid)

    @exit_on_user_error()
    def _ready_folder(self) -> None:
        """A dry run changes nothing in it."""
        if self._snakemake.executes:
            self._snakemake.before_work_in(self._study.paths.folder, self._require_writable)
            self._study.migrate()
            if not is_held(self._study.paths.controller_lock):
                remove_placeholders(self._study.grid)  # Those of a workflow that was killed.
        elif is_old(self._study.paths):
            warn("The first real run migrates this study's folder, and may read its logs again.")

    @exit_on_user_error()
    def _require_writable(self) -> None:
        require_writable(self._study.paths.folder, *self._study.summaries.ledgers)

    @exit_on_user_error()
    def _guard_files(self) -> None:
        require_room(self._study)
        own = own_summaries(self._study)
        outputs = {*summary_files(self._study), *own.paths.ledgers}
        if any(path in outputs and path.parent == own.paths.figures for path in own.edited()):
            self._snakemake.force("figure")  # The report and the paper would take it for ours.
        if not is_drawn_as(self._study, self._presentation):
            self._snakemake.force("figure")

        def save_edit(path: Path) -> None:
            if path in outputs:
                own.adopt(outputs)  # The file that shows them to be ours may be the next to go.
                own.save_edits(path)

        self._snakemake.before_removal(save_edit)

    def _start(self) -> None:
        with exit_on_user_error():
            self._dag.software.ready_image(with_gpus=self._dag.uses_gpus())
            if not self._dag.asks_only_for_ledger():
                computing = self._snakemake.will_run(*COMPUTING)
                self._check_machine(computing)
                self._monitor = Monitor(self._study, computing)
                self._take_lock()
                bind_results(self._study.grid, self._study.registration)
                remember_folder(self._study.grid)
                remove_outdated_summaries(self._study)
                store_presentation(self._study, self._presentation)
                if self._snakemake.on_cluster:
                    wait_for_orphans(self._study.paths)
                self._inhibitor = keep_awake()
                self._progress = ProgressDisplay(self._dag.grid)
                self._progress.start()
            reset_future_times(self._study)
            complete_ledger(self._study.paths)
            mark(self._study.paths)
            frozen = self._study.freeze()
            os.environ[FROZEN_PLAN] = str(frozen)
            if self._monitor:
                self._monitor.start(frozen)
            self._ready_preloading()
            if self._lock:
                self._dag.batches.start()
            if self._snakemake.on_cluster:
                self._snakemake.ready_executor()
            self._snakemake.shorten_rounds()
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            with suppress(ValueError):  # A program may run Snakemake in another thread.
                signal.signal(signal.SIGINT, _on_first_interrupt)

    def _ready_preloading(self) -> None:
        """Only Linux can safely fork a process that has loaded numerical libraries."""
        for name in (ADDRESS, PRELOADED):
            os.environ.pop(name, None)
        wanted = self._study.plan.resources.preload and self._dag.software.is_own
        if wanted and sys.platform == "linux":
            parts = [part for arm in self._dag.grid.trained_arms() for part in arm.components()]
            modules = [type(it).__module__ for it in parts]
            modules = [name for name in modules if name.startswith("rltrials.")]
            learners = (it for it in parts if isinstance(it, Learner))
            modules += [name for it in learners for name in it.preloaded_modules()]
            os.environ[PRELOADED] = " ".join(dict.fromkeys(modules))
            self._fork_server = None if self._snakemake.on_cluster else ForkServer()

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
        grid = self._dag.grid
        attempts = read_attempts(grid.paths, grid.owners)
        problems = current_problems(grid, study_status(grid, attempts), attempts)
        lines = [describe(problems), ""] if problems else []
        if self._snakemake.on_cluster:
            logs = f".snakemake/{self._snakemake.scheduler}_logs"
            lines += (
                [f"A job that never began has its log in {logs}."] if Path(logs).exists() else []
            )
        lines.append("The study is unfinished. The same command carries on from where it stopped.")
        print("\n" + "\n".join(lines), file=sys.stderr)

    def _end(self, succeeded: bool) -> None:
        if self._progress:
            self._progress.stop()
        if self._fork_server:
            self._fork_server.close()
        if self._lock:
            remove_placeholders(self._dag.grid)
        with suppress(OSError):  # The records are safe, and the next run writes the ledger.
            update_ledger(self._study)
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
        os.environ.pop(LOCAL_GPUS, None)
        os.environ.pop(DEADLINE, None)
        if self._snakemake.on_cluster:  # A scheduler may export it, and it names no node's GPUs.
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        elif computing:
            hold_children(self._study.plan.instruction_set)
            warn_of_memory(self._study.plan)
            pool = local_gpus(self._study.plan, self._snakemake.offered_gpus)
            os.environ[LOCAL_GPUS] = ",".join(pool)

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


def _on_first_interrupt(*_: object) -> None:
    """The second is for the jobs, and would break Snakemake's wait for them. The third ends us."""
    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.SIG_DFL))
    raise KeyboardInterrupt


def _job_summary(dag: StudyDag) -> str:
    """What the workflow is about to do, or would do without a dry run."""
    due, jobs = dag.snakemake.outputs_to_make("train"), dag.snakemake.jobs_to_do()
    runs = [run for run in dag.grid.runs.values() if run.arm.trained]
    to_train = [run for run in runs if run.paths.trained in due and not run.is_trained()]
    kept = sum(run.is_trained() for run in runs)
    by_arm = [f"{arm} {n:,}" for arm, n in Counter(run.arm.name for run in to_train).items()]
    arms = f" ({abridged(by_arm, 8, ', ')})" if by_arm else ""
    lines = [f"Runs to train: {len(to_train):,}{arms}", f"Runs kept: {kept:,}"]
    if others := [f"{n:,} {rule}" for rule, n in jobs.items() if rule not in ("train", "all")]:
        lines.append(f"Other jobs: {', '.join(sorted(others, key=lambda o: o.split()[1]))}")
    if dag.study.looks.pending:
        lines.append("The next look decides which jobs follow these")
    return ".\n".join(lines) + "."
