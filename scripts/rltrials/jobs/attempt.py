"""Attempts at a costly job: their device, their logs, and the time and memory that they use."""

import faulthandler
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import rltrials
from rltrials.api.component import Site, users_module
from rltrials.api.stalls import StallDetector
from rltrials.errors import DISK_FULL, Diverged, Stopped, UserError, abridged, explain, warn
from rltrials.jobs.allocation import slurm_job
from rltrials.jobs.devices import claim_device, device_for, gpu_name, gpus_at_hand, local_pool
from rltrials.jobs.logs import Logs
from rltrials.jobs.meter import Meter
from rltrials.jobs.watching import guarded, held_to
from rltrials.migration.folder import was_migrated
from rltrials.migration.pickles import old_classes
from rltrials.provenance.machine import (
    git_state,
    instruction_set,
    processor,
    utc_now,
)
from rltrials.provenance.packages import Imports
from rltrials.storage.attempts import Attempt
from rltrials.storage.paths import RunKey, RunPaths, StudyPaths
from rltrials.storage.runs import Failure
from rltrials.storage.secrets import blank_files, blank_secrets, withhold, without_secrets
from rltrials.study.runs import Run
from rltrials.study.study import Study
from rltrials.study.versions import Versions, place, script_interpreter

_blanked: dict[Path, int] = {}  # How far each log has been searched for secrets.


def save_attempt(attempt: Attempt, run: RunPaths) -> None:
    """Without the secrets that a job inherits, and that its errors and its output may hold."""
    log = run.study / attempt.log
    _blanked[log] = blank_secrets(log, _blanked.get(log, 0))
    attempt = attempt.model_copy(update=withhold(attempt.model_dump(include={"error", "warnings"})))
    attempt.write(run.attempt(attempt.job, attempt.attempt))
    attempt.write(run.own_attempt(attempt.job, attempt.attempt))


class AttemptRecorder:
    """The record and the log of one run's attempt. Hold `exclusive` around it.

    The job puts its progress in `attempt`. It calls `save` before it stores any work, since no
    later attempt will repeat that work and count it.
    """

    session: "Session"

    def __init__(
        self,
        run: RunPaths,
        job: str,
        key: RunKey | None = None,
        threads: int = 1,
        gpus: float = 0,
        git: dict[str, Any] | None = None,
    ) -> None:
        """`git` spares each run of a batch a look at the checkout, which may be large."""
        self.run, number = run, 1 + run.attempt_count(job)
        self.log = run.own_attempt(job, number).with_suffix(".log")
        self.at_work = True
        """False once its run needs no more of its batch's time."""
        self._wall = self._cpu = 0.0
        self.attempt = Attempt(
            run=run.name,
            job=job,
            attempt=number,
            arm=key.arm if key else None,
            seed=key.seed if key else None,
            task=key.task if key else None,
            started=time.time(),
            started_utc=utc_now(),
            hardware=f"{threads} x {processor()}",
            instruction_set=instruction_set(),
            host=socket.gethostname(),
            process=os.getpid(),
            slurm_job=slurm_job(),
            gpus=gpus,
            visible_gpus=os.environ.get("CUDA_VISIBLE_DEVICES") if gpus else None,
            **git or git_state(Path()),
            packages={"rltrials": rltrials.__version__},
            log=str(self.log.relative_to(run.study)),
        )
        report = self.log.with_suffix(".imports")
        self.imports = Imports(self.attempt, report, place(StudyPaths(run.study)))

    @contextmanager
    def running(self) -> Iterator[Attempt]:
        """As the only attempt of its process."""
        with Session([self]).running():
            yield self.attempt

    def save(self) -> None:
        self.session.save([self])

    def warn(self, message: str) -> None:
        if message not in self.attempt.warnings:
            self.attempt.warnings.append(message)

    def rest(self) -> None:
        """The time from now on is that of the others in its batch."""
        self.save()
        self.at_work = False

    def diverged(self, error: Diverged, step: int) -> Failure:
        """`step` is the first snapshot that it spoils."""
        self.attempt.error = str(error)
        if self.attempt.batch > 1:  # The others may go on for hours.
            self.end("diverged")
        self.rest()
        return Failure(cause="diverged", step=step, reason=str(error))

    def fail(self, error: Exception) -> None:
        """End this attempt, and no other. The only one of its process raises the error."""
        if self.attempt.batch == 1:
            raise error
        self.end("failed", error)
        self.rest()

    def end(self, status: str, error: BaseException | None = None) -> None:
        self.attempt.status = status
        if error:
            self.session.logs.end_with(self.log, error)
        if error and status == "failed":
            self.attempt.error = without_secrets(explain(error))

    def complaint(self) -> str:
        return f"{self.attempt.run} ({self.attempt.job}): {self.attempt.error}\nLog: {self.log}"

    def charge(self, wall_seconds: float, cpu_seconds: float) -> None:
        self._wall += wall_seconds
        self._cpu += cpu_seconds
        attempt = self.attempt
        attempt.wall_seconds, attempt.cpu_seconds = round(self._wall, 2), round(self._cpu, 2)
        attempt.gpu_seconds = round(self._wall * attempt.gpus, 2)

    def blank_work(self) -> None:
        """Scripts save their flags or their environment, and a snapshot may be a copy of that."""
        run = self.run
        if left := [*blank_files(run.work), *blank_files(run.snapshots)]:
            names = abridged([str(path.relative_to(run.folder)) for path in left])
            self.attempt.warnings.append(
                message := f"The run wrote a secret of the environment into {names}, where it "
                "cannot be blanked. Revoke it before you send the study's folder."
            )
            warn(f"{run.name}: {message}")


class Session(logging.Handler):
    """Keeps the records of the attempts in this process fresh, and divides its time among them.

    They share its output, its packages, and the warnings that rltrials logs.
    """

    def __init__(self, recorders: Sequence[AttemptRecorder], stall_seconds: float = math.inf):
        super().__init__(logging.WARNING)
        self._recorders, self._first = recorders, recorders[0]
        self._meter, self._stalls = Meter(), StallDetector(stall_seconds)
        self._ended, self._saving = threading.Event(), threading.Lock()
        self.logs = Logs([recorder.log for recorder in recorders])
        for recorder in recorders:
            recorder.session, recorder.attempt.batch = self, len(recorders)

    def emit(self, record: logging.LogRecord) -> None:
        warn(message := record.getMessage())
        for recorder in self._at_work():
            recorder.warn(message)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Send all output to the logs, and turn any fault into a UserError that names a log."""
        first, alone = self._first, len(self._recorders) == 1
        names = ", ".join(str(recorder.attempt.key) for recorder in self._recorders)
        heading = f"One process trains {names}. This is the output of all."
        self.save()
        heartbeat = threading.Thread(target=self._beat, daemon=True)
        heartbeat.start()
        logging.getLogger("rltrials").addHandler(self)
        try:
            with self.logs.capturing(heading), first.imports.watching():
                yield
            self._end("done")
        except (Stopped, KeyboardInterrupt) as stop:
            self._end(getattr(stop, "status", "interrupted"))
            raise
        except (Exception, SystemExit) as error:
            self._end("failed" if alone else "interrupted", error)
            raise UserError(
                first.complaint()
                if alone
                else f"{lost_batch(first.attempt)} {without_secrets(explain(error))}"
            ) from error
        finally:
            logging.getLogger("rltrials").removeHandler(self)
            self._ended.set()
            heartbeat.join()
            for recorder in self._recorders:
                if recorder.attempt.job not in ("evaluate", "replay"):
                    recorder.blank_work()
            self._save_end()

    def _save_end(self) -> None:
        """On a full disk the last heartbeat stands, but an empty file still has room."""
        try:
            self.save()
        except OSError as error:
            for it in self._recorders if explain(error) == DISK_FULL else ():
                with suppress(OSError):
                    it.run.disk_was_full(it.attempt.job, it.attempt.attempt).touch()

    def save(self, recorders: Sequence[AttemptRecorder] = ()) -> None:
        """These, or all."""
        with self._saving:  # Or a slow heartbeat could replace a newer record.
            wall, cpu = self._meter.read()
            for recorder in (sharing := self._at_work()):
                recorder.charge(wall / len(sharing), cpu / len(sharing))
            self.logs.catch_up()
            self._first.imports.update()
            first = self._first.attempt
            for recorder in recorders or self._recorders:
                attempt = recorder.attempt
                attempt.packages, attempt.installation = first.packages, first.installation
                attempt.script, attempt.upgraded = first.script, first.upgraded | attempt.upgraded
                attempt.heartbeat, attempt.peak_memory_mb = time.time(), self._meter.peak_memory_mb
                save_attempt(attempt, recorder.run)

    def _at_work(self) -> Sequence[AttemptRecorder]:
        return [recorder for recorder in self._recorders if recorder.at_work] or self._recorders

    def _end(self, status: str, error: BaseException | None = None) -> None:
        """A run that had ended before its batch did keeps its own outcome."""
        for recorder in self._recorders:
            attempt = recorder.attempt
            if status != "done" and (recorder.at_work or attempt.batch == 1):
                recorder.end(status, error)
            elif attempt.status == "running":
                recorder.end("diverged" if attempt.error else "done")

    def _beat(self) -> None:
        # A killed attempt is undercounted by at most one pause.
        while not self._ended.wait(min(max(self._meter.wall_seconds / 20, 1), 30)):
            with suppress(OSError):
                self._look_for_stall()
                self.save()

    def _look_for_stall(self) -> None:
        """A batch stalls as a whole, since a script may train its seeds one after another."""
        attempts = [recorder.attempt for recorder in self._recorders]
        totals = {
            name: sum(getattr(attempt, name) for attempt in attempts)
            for name in ("steps", "evaluation_steps", "cpu_seconds")
        }
        now = time.monotonic()
        since = self._stalls.stalled_since(attempts[0].model_copy(update=totals), now)
        for recorder, attempt in zip(self._recorders, attempts, strict=True):
            stalled = since if recorder in self._at_work() else None
            if stalled and not attempt.stalled_since:
                attempt.warnings.append(f"It stalled after {attempt.steps:,} training steps.")
                with recorder.log.open("a") as file:
                    print("The job has stalled. Its threads are here:", file=file, flush=True)
                    faulthandler.dump_traceback(file)
            attempt.stalled_since = stalled and time.time() - (now - stalled)


def lost_batch(attempt: Attempt) -> str:
    return (
        f"A batch of {attempt.batch} runs with {attempt.run} ended early. They are tried again, "
        "if need be in smaller batches."
    )


@contextmanager
def start_attempt(
    study: Study, run: Run, job: str, threads: int, gpus: float = 0
) -> Iterator[tuple[Site, AttemptRecorder]]:
    with start_attempts(study, [run], job, threads, gpus) as (site, (recorder,)):
        yield site, recorder


@contextmanager
def start_attempts(
    study: Study, runs: Sequence[Run], job: str, threads: int, gpus: float = 0
) -> Iterator[tuple[Site, list[AttemptRecorder]]]:
    """The job gets the plan's GPUs, or more if it was granted more. The caller has leased them.

    The runs of a batch have one class of learner and the same code, so the first stands for all.
    """
    plan, run = study.plan, runs[0]
    stage = "train" if job in ("train", "trial", "probe") else "evaluate"
    if local_pool() is None and not (gpus or plan.gpus(stage)):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # A command may play a run with no lease at all.
    learner = run.arm.learner if run.arm.needs_device(stage) else None
    gpus = gpus_at_hand(max(gpus, plan.gpus(stage)), plan.device) if learner else 0
    if learner and plan.device == "mps":  # Which nobody hands out, and which counts all the same.
        gpus = gpus or 1
    with ExitStack() as stack:
        git = git_state(Path())
        recorders = [AttemptRecorder(it.paths, job, it.key, threads, gpus, git) for it in runs]
        attempts, imports = [it.attempt for it in recorders], recorders[0].imports
        session = Session(recorders, plan.alerts.stall_seconds)
        for each, attempt in zip(runs, attempts, strict=True):
            attempt.evaluation = study.grid.evaluation_key if job == "evaluate" else None
            attempt.settings = study.grid.naming.likeness(each.arm)
        if stage == "train" and learner and learner.is_external():
            ran = all((it.paths.work / "exited").exists() for it in runs)  # Only logs are read.
            imports.of_script(None if ran else script_interpreter(run.arm))
        elif not run.arm.reported_metric:
            parts = filter(None, (run.arm.environment, run.arm.learner))
            imports.of_job(list(filter(None, map(users_module, parts))))
        stack.enter_context(session.running())
        versions = Versions(study.grid)
        for each, attempt in zip(runs, attempts, strict=True):
            versions.require_like_others(each, attempt)
            attempt.code = study.tree.code.key if study.tree else None
        if was_migrated(study.paths):  # Its checkpoints and snapshots may be loaded at any time.
            stack.enter_context(old_classes())
        if study.tree:
            stack.enter_context(held_to(study.tree, [it.paths for it in runs], job))
            stack.enter_context(guarded(study.tree, study.grid, runs, job))
        device = device_for(plan.device, gpus) if learner else "cpu"
        for attempt in attempts:
            attempt.device = device
        # A script brings its own libraries, so our torch need not see the device.
        external = learner and stage == "train" and learner.is_external()
        if (
            accelerator := gpu_name(device)
            if external
            else claim_device(device, plan.deterministic)
        ):
            for attempt in attempts:
                attempt.hardware += f" + {accelerator}"
        yield study.site(device, threads, gpus), recorders
