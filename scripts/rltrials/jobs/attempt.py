"""One attempt at a costly job: its device, its log, and the time and memory that it uses."""

import faulthandler
import logging
import math
import os
import resource
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

import rltrials
from rltrials.api.component import Site, users_module
from rltrials.api.stalls import StallDetector
from rltrials.errors import Diverged, Stopped, UserError, abridged, explain, warn
from rltrials.jobs.devices import claim_device, device_for, gpu_name, local_pool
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

_start_up: list[tuple[float, float]] = []
_blanked: dict[Path, int] = {}  # How far each log has been searched for secrets.


def charge_start_up(wall_seconds: float, cpu_seconds: float) -> None:
    """Count what a job has spent so far towards its next attempt."""
    _start_up[:] = [(wall_seconds, cpu_seconds)]


def save_attempt(attempt: Attempt, run: RunPaths) -> None:
    """Without the secrets that a job inherits, and that its errors and its output may hold."""
    log = run.study / attempt.log
    _blanked[log] = blank_secrets(log, _blanked.get(log, 0))
    attempt = attempt.model_copy(update=withhold(attempt.model_dump(include={"error", "warnings"})))
    attempt.write(run.attempt(attempt.job, attempt.attempt))
    attempt.write(run.own_attempt(attempt.job, attempt.attempt))


class AttemptRecorder(logging.Handler):
    """Keeps an attempt's record fresh while it runs. Hold `exclusive` around it.

    The job puts its progress in `attempt`, and a divergence in its `error`. Warnings
    that rltrials logs are added to it. It calls `save` before it stores any work, since no later
    attempt will repeat that work and count it.
    """

    def __init__(
        self,
        run: RunPaths,
        job: str,
        key: RunKey | None = None,
        threads: int = 1,
        gpus: float = 0,
        stall_seconds: float = math.inf,
    ) -> None:
        super().__init__(logging.WARNING)
        self._run, number = run, 1 + run.attempt_count(job)
        self.log = run.own_attempt(job, number).with_suffix(".log")
        wall, cpu = _start_up.pop() if _start_up else (0, 0)
        self._began, self._cpu_before = time.monotonic() - wall, _usage()[0] - cpu
        self._stalls = StallDetector(stall_seconds)
        self._ended, self._saving = threading.Event(), threading.Lock()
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
            slurm_job=os.environ.get("SLURM_JOB_ID"),
            gpus=gpus,
            visible_gpus=os.environ.get("CUDA_VISIBLE_DEVICES") if gpus else None,
            **git_state(Path()),
            packages={"rltrials": rltrials.__version__},
            log=str(self.log.relative_to(run.study)),
        )
        report = self.log.with_suffix(".imports")
        self.imports = Imports(self.attempt, report, place(StudyPaths(run.study)))

    def emit(self, record: logging.LogRecord) -> None:
        warn(message := record.getMessage())
        if message not in self.attempt.warnings:
            self.attempt.warnings.append(message)

    @contextmanager
    def running(self) -> Iterator[Attempt]:
        """Send all output to the log, and turn any fault into a UserError that names the log."""
        attempt = self.attempt
        self.save()
        heartbeat = threading.Thread(target=self._beat, daemon=True)
        heartbeat.start()
        logging.getLogger("rltrials").addHandler(self)
        try:
            with _output_to(self.log), self.imports.watching():
                yield attempt
            attempt.status = "diverged" if attempt.error else "done"
        except (Stopped, KeyboardInterrupt) as stop:
            attempt.status = getattr(stop, "status", "interrupted")
            raise
        except (Exception, SystemExit) as error:
            attempt.status, attempt.error = "failed", without_secrets(explain(error))
            raise UserError(
                f"{attempt.run} ({attempt.job}): {attempt.error}\nLog: {self.log}"
            ) from error
        finally:
            logging.getLogger("rltrials").removeHandler(self)
            self._ended.set()
            heartbeat.join()
            if attempt.job not in ("evaluate", "replay"):
                self._blank_work()
            with suppress(OSError):  # On a full disk the last heartbeat stands.
                self.save()

    def diverged(self, error: Diverged, step: int) -> Failure:
        """`step` is the first snapshot that it spoils."""
        self.attempt.error = str(error)
        self.save()
        return Failure(cause="diverged", step=step, reason=str(error))

    def _blank_work(self) -> None:
        """Scripts save their flags or their environment, and a snapshot may be a copy of that."""
        run = self._run
        if left := [*blank_files(run.work), *blank_files(run.snapshots)]:
            names = abridged([str(path.relative_to(run.folder)) for path in left])
            self.attempt.warnings.append(
                message := f"The run wrote a secret of the environment into {names}, where it "
                "cannot be blanked. Revoke it before you send the study's folder."
            )
            warn(f"{run.name}: {message}")

    def _beat(self) -> None:
        # A killed attempt is undercounted by at most one pause.
        while not self._ended.wait(min(max((time.monotonic() - self._began) / 20, 1), 30)):
            with suppress(OSError):
                self._look_for_stall()
                self.save()

    def _look_for_stall(self) -> None:
        attempt = self.attempt
        since = self._stalls.stalled_since(attempt, now := time.monotonic())
        if since and not attempt.stalled_since:
            attempt.warnings.append(f"It stalled after {attempt.steps:,} training steps.")
            with self.log.open("a") as file:
                print("The job has stalled. Its threads are here:", file=file, flush=True)
                faulthandler.dump_traceback(file)
        attempt.stalled_since = since and time.time() - (now - since)

    def save(self) -> None:
        with self._saving:  # Or a slow heartbeat could replace a newer record.
            attempt, wall = self.attempt, time.monotonic() - self._began
            cpu, memory = _usage()
            self.imports.update()
            attempt.heartbeat = time.time()
            attempt.wall_seconds = round(wall, 2)
            attempt.cpu_seconds = round(cpu - self._cpu_before, 2)
            attempt.gpu_seconds = round(wall * attempt.gpus, 2)
            attempt.peak_memory_mb = max(attempt.peak_memory_mb, round(memory / 1e6))
            save_attempt(attempt, self._run)


@contextmanager
def start_attempt(
    study: Study, run: Run, job: str, threads: int, gpus: float = 0
) -> Iterator[tuple[Site, AttemptRecorder]]:
    """The job gets the plan's GPUs, or more if it was granted more. The caller has leased them."""
    plan = study.plan
    stage = "train" if job in ("train", "trial", "probe") else "evaluate"
    if local_pool() is None and not (gpus or plan.gpus(stage)):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Not every cluster hides those of other jobs.
    learner = run.arm.learner if run.arm.needs_device(stage) else None
    gpus = max(gpus, plan.gpus(stage)) if learner else 0
    if (pool := local_pool()) is not None and plan.device in ("cpu", "mps"):
        gpus = min(gpus, len(pool))
    if learner and plan.device == "mps":  # Which nobody hands out, and which counts all the same.
        gpus = gpus or 1
    with ExitStack() as stack:
        stall_seconds = plan.alerts.stall_seconds
        recorder = AttemptRecorder(run.paths, job, run.key, threads, gpus, stall_seconds)
        recorder.attempt.evaluation = study.grid.evaluation_key if job == "evaluate" else None
        recorder.attempt.settings = study.grid.naming.likeness(run.arm)
        if stage == "train" and learner and learner.is_external():
            ran = (run.paths.work / "exited").exists()  # Only its log is read again.
            recorder.imports.of_script(None if ran else script_interpreter(run.arm))
        elif not run.arm.reported_metric:
            parts = filter(None, (run.arm.environment, run.arm.learner))
            recorder.imports.of_job(list(filter(None, map(users_module, parts))))
        attempt = stack.enter_context(recorder.running())
        Versions(study.grid).require_like_others(run, attempt)
        if was_migrated(study.paths):  # Its checkpoints and snapshots may be loaded at any time.
            stack.enter_context(old_classes())
        if study.tree:
            attempt.code = study.tree.code.key
            stack.enter_context(held_to(study.tree, run.paths, job))
            stack.enter_context(guarded(study.tree, study.grid, run, job))
        attempt.device = device = device_for(plan.device, gpus) if learner else "cpu"
        # A script brings its own libraries, so our torch need not see the device.
        external = learner and stage == "train" and learner.is_external()
        if (
            accelerator := gpu_name(device)
            if external
            else claim_device(device, plan.deterministic)
        ):
            attempt.hardware += f" + {accelerator}"
        yield study.site(device, threads, gpus), recorder


def for_log(error: BaseException) -> str:
    """Our frames add nothing to a UserError, and would bury what a script wrote before them."""
    if not isinstance(error, UserError):
        return "".join(traceback.format_exception(error))
    return f"{for_log(error.__cause__) if error.__cause__ else ''}Error: {error}\n"


def _usage() -> tuple[float, float]:
    """CPU seconds and peak bytes of this process and all that it has started."""
    cpu = sum(os.times()[:4])
    unit = 1 if sys.platform == "darwin" else 1024
    memory = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            cpu += sum(child.cpu_times()[:4])
            memory += child.memory_info().rss
    # A child may have come and gone between two looks.
    return cpu, max(memory, unit * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Redirect the descriptors themselves, to catch what C libraries and workers print."""
    streams = {1: sys.stdout, 2: sys.stderr}
    originals = {descriptor: os.dup(descriptor) for descriptor in streams}
    with log.open("ab") as file:
        for descriptor, stream in streams.items():
            stream.flush()
            os.dup2(file.fileno(), descriptor)
    try:
        yield
    except (Exception, SystemExit) as error:
        with suppress(OSError), log.open("a") as file:
            file.write(for_log(error))
        raise
    finally:
        for descriptor, stream in streams.items():
            with suppress(OSError):
                stream.flush()
            os.dup2(originals[descriptor], descriptor)
            os.close(originals[descriptor])
