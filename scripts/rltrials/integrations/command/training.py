"""One attempt at a run: start the script, follow its log, and stop it when the job must."""

import re
import shlex
import shutil
import time
from pathlib import Path

import numpy as np

from rltrials.api import stalls
from rltrials.api.component import Site
from rltrials.api.learner import TrainingContext
from rltrials.errors import UserError, describe_exit
from rltrials.importers.curve import Curve
from rltrials.integrations.command import scores
from rltrials.integrations.command.process import Process, running
from rltrials.integrations.command.settings import CommandSettings

POLL_SECONDS = 0.2
GRACE_SECONDS = 15
"""Between SIGTERM and SIGKILL, for a script to save its checkpoint."""


def curve_column(key: str) -> str:
    return re.sub(r"^step$", "step_", re.sub(r"\W", "_", key))


class Attempt:
    def __init__(
        self, settings: CommandSettings, plan_folder: Path, site: Site, context: TrainingContext
    ) -> None:
        self._plan_folder = plan_folder
        self._settings, self._site, self._context = settings, site, context
        self._output = scores.output_folder(context.folder)
        self._checkpoint = self._output.with_name("checkpoint")
        # With this, a wrong `scores` is put right without running the script again.
        self._exited = self._output.with_name("exited")
        self._resumes = "checkpoint" in settings.placeholders
        self._step = context.start_step

    def train(self) -> None:
        settings, context = self._settings, self._context
        if not self._exited.exists() and not self._run_script():
            return
        if settings.scores:
            warn = bool(settings.policy_loader)  # Otherwise the job that reads the scores does.
            self._log(scores.whole_curve(settings, context.folder, context.budget, warn))
        self._reach(context.budget, {})
        with context.snapshot(context.budget) as folder:
            if settings.policy_loader:
                shutil.copytree(self._output, folder, symlinks=True, dirs_exist_ok=True)

    def _run_script(self) -> bool:
        """Whether it ran to its end."""
        context = self._context
        if not self._resumes:
            shutil.rmtree(self._output, ignore_errors=True)
        self._output.mkdir(parents=True, exist_ok=True)
        if self._resumes:
            self._checkpoint.mkdir(exist_ok=True)
        words = self._words()
        print(f"$ {shlex.join(words)}", flush=True)
        context.should_stop()  # From here on, Ctrl-C reaches the script as SIGTERM.
        with running(words, self._output) as process:
            status = self._follow(process)
        if reason := context.poll_stop():  # A script may exit with 0 when it is told to stop.
            if reason == "requeued" and not self._resumes:
                raise UserError(
                    "The script did not end within the job's time limit, and cannot resume. Raise "
                    "resources.train.runtime, or give it {checkpoint}."
                )
            self._note_progress()
            return False
        if status:
            failure = f"The script {describe_exit(status)}. Its output is in the log."
            advice = self._settings.format_advice
            raise UserError(f"{failure} Note that {advice}" if advice else failure)
        self._exited.touch()
        return True

    def _words(self) -> list[str]:
        values = {
            "plan": self._plan_folder,
            "task": self._settings.task,
            "seed": self._context.seed,
            "budget": self._context.budget,
            "checkpoint": self._checkpoint,
            "device": self._site.device,
            "threads": self._site.threads,
        }
        return self._settings.line(**values)

    def _follow(self, process: Process) -> int | None:
        """Its exit status, or None if it had to be killed."""
        settings, context = self._settings, self._context
        log = scores.run_log(settings, context.folder) if settings.scores else None
        deadline = None
        while (status := process.wait(POLL_SECONDS)) is None:
            if log:
                self._log_so_far(log.poll())
            else:  # Without a log there is no telling a stall.
                stalls.note_progress()
            if deadline is None and context.poll_stop():
                process.terminate()
                deadline = time.monotonic() + GRACE_SECONDS
            elif deadline is None and context.should_checkpoint():
                self._note_progress()
            elif deadline and time.monotonic() > deadline:
                break
        if log and status:  # What it logged before it failed counts as a result.
            self._log_so_far(scores.run_log(settings, context.folder).poll())
        return status

    def _log_so_far(self, curve: Curve) -> None:
        """Only the end shows whether a NaN stays, and which points are past the budget."""
        self._log(curve.take(np.isfinite(curve.values) & (curve.steps < self._context.budget)))

    def _log(self, curve: Curve) -> None:
        """Its new points."""
        assert self._settings.scores is not None
        column, new = curve_column(self._settings.scores.key), curve.take(curve.steps > self._step)
        for step, value in zip(new.steps.tolist(), new.values.tolist(), strict=True):
            self._reach(min(step, self._context.budget), {column: value})

    def _reach(self, step: int, row: dict[str, float]) -> None:
        context, self._step = self._context, step
        context.log(step, row)
        for due in context.due_snapshots():
            if due < context.budget:
                with context.snapshot(due):
                    pass  # The score of that step is in the log.

    def _note_progress(self) -> None:
        """The script keeps its own checkpoint. Ours says how much of its log has been counted."""
        if self._resumes and self._step:
            with self._context.checkpoint():
                pass
