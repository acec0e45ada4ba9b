"""Start the script for some runs, follow its log, and stop it when the job must.

A script with `{seeds}` runs in the folder of its lowest seed. Once it has exited, each other seed
gets links to all that it wrote, so that every run's folder is whole by itself.
"""

import os
import re
import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from rltrials.api import stalls
from rltrials.api.component import Site
from rltrials.api.training import TrainingContext
from rltrials.errors import UserError, describe_exit
from rltrials.importers.curve import Curve
from rltrials.importers.reading import RunLog
from rltrials.importers.steps import reaches
from rltrials.integrations.command import scores
from rltrials.integrations.command.process import Process, running
from rltrials.integrations.command.settings import CommandSettings
from rltrials.storage.files import stamp
from rltrials.storage.runs import SharedProcess
from rltrials.words import listing

POLL_SECONDS = 0.2
GRACE_SECONDS = 15
"""Between SIGTERM and SIGKILL, for a script to save its checkpoint."""


def curve_column(key: str) -> str:
    return re.sub(r"^step$", "step_", re.sub(r"\W", "_", key))


def train(
    settings: CommandSettings, plan_folder: Path, site: Site, contexts: Sequence[TrainingContext]
) -> None:
    """These runs are of one arm. An error that is raised has them tried in smaller sets."""
    runs = sorted((ScriptRun(settings, it) for it in contexts), key=lambda run: run.seed)
    waiting = [run for run in runs if not run.exited.exists()]
    for run in runs:
        if run not in waiting:
            run.finish()
    for sharing in _processes(waiting):
        if not Attempt(settings, plan_folder, site, sharing).train():
            return


def _processes(waiting: list["ScriptRun"]) -> Iterator[list["ScriptRun"]]:
    """The runs of each, since some may have to resume together."""
    while waiting:
        by_seed = {run.seed: run for run in waiting}
        earlier = (run.began_with() for run in waiting)
        seeds = next((it for it in earlier if it and by_seed.keys() >= set(it)), list(by_seed))
        yield (sharing := [by_seed[seed] for seed in seeds])
        waiting = [run for run in waiting if run not in sharing]


class ScriptRun:
    """One seed's folders, and its share of the log."""

    def __init__(self, settings: CommandSettings, context: TrainingContext) -> None:
        self._settings, self.context, self.seed = settings, context, context.seed
        self.output = scores.output_folder(context.folder)
        self.checkpoint = self.output.with_name("checkpoint")
        # With this, a wrong `scores` is put right without running the script again.
        self.exited = self.output.with_name("exited")
        self.record = self.output.with_name(SharedProcess.FILE)
        self.step = context.start_step

    def began_with(self) -> list[int]:
        """The seeds of a process that was stopped in this folder, and could resume."""
        shared = SharedProcess.of(self.context.folder)
        is_first = shared and shared.seeds[0] == self.seed and self.checkpoint.exists()
        return shared.seeds if shared and is_first else []

    def start_over(self) -> None:
        self.record.unlink(missing_ok=True)  # First, so that half a checkpoint is never resumed.
        for folder in (self.output, self.checkpoint):
            shutil.rmtree(folder, ignore_errors=True)
        if self.step:
            print(f"Seed {self.seed} starts again, as its checkpoint was also that of other seeds.")
            self.context.start_over()
            self.step = 0

    def finish(self) -> None:
        """After the script has exited."""
        settings, context = self._settings, self.context
        try:
            if settings.scores:
                warn = bool(settings.has_policy)  # Otherwise the job that reads the scores does.
                self._log(scores.whole_curve(settings, context.folder, context.budget, warn))
            self._reach(context.budget, {})
            with context.snapshot(context.budget) as folder:
                if settings.has_policy:
                    copy = _link if settings.shares else shutil.copy2
                    _copy_tree(self.output, folder, copy)
                    if settings.shares:
                        shutil.copy(self.record, folder)
        except Exception as error:  # noqa: BLE001 (it is raised for this run)
            context.fail(error)

    def whole_log(self) -> Curve | None:
        with suppress(UserError):
            context = self.context
            return scores.whole_curve(self._settings, context.folder, context.budget, False)
        return None

    def log_so_far(self, curve: Curve) -> None:
        """Only the end shows whether a NaN stays, and which points are past the budget."""
        self._log(curve.take(np.isfinite(curve.values) & (curve.steps < self.context.budget)))

    def _log(self, curve: Curve) -> None:
        """Its new points."""
        assert self._settings.scores is not None
        column, new = curve_column(self._settings.scores.key), curve.take(curve.steps > self.step)
        for step, value in zip(new.steps.tolist(), new.values.tolist(), strict=True):
            self._reach(min(step, self.context.budget), {column: value})

    def _reach(self, step: int, row: dict[str, float]) -> None:
        context, self.step = self.context, step
        context.log(step, row)
        for due in context.due_snapshots():
            if due < context.budget:
                with context.snapshot(due):
                    pass  # The score of that step is in the log.

    def note_progress(self) -> None:
        """The script keeps its own checkpoint. Ours says how much of its log has been counted."""
        if "checkpoint" in self._settings.placeholders and self.step:
            with self.context.checkpoint():
                pass


class Attempt:
    """One process of the script."""

    def __init__(
        self, settings: CommandSettings, plan_folder: Path, site: Site, runs: Sequence[ScriptRun]
    ) -> None:
        self._settings, self._plan_folder, self._site = settings, plan_folder, site
        self._runs, self._first, self._seeds = runs, runs[0], [run.seed for run in runs]
        self._resumes = "checkpoint" in settings.placeholders
        self._log_size, self._has_logged = 0, False

    def train(self) -> bool:
        """Whether it ran to its end."""
        self._prepare()
        words = self._words()
        print(f"$ {shlex.join(words)}", flush=True)
        for run in self._runs:
            run.context.should_stop()  # From here on, Ctrl-C reaches the script as SIGTERM.
        work, saved = self._first.context.folder, self._saved()
        log = scores.run_log(self._settings, work) if self._settings.scores else None
        if log and self._resumes:
            self._log_size = _size(log.poll())
        with running(words, self._first.output) as process:
            status = self._follow(process, log)
        if reason := self._stop_reason():  # A script may exit with 0 when it is told to stop.
            if reason == "requeued" and (error := self._in_vain(saved)):
                for run in self._runs:
                    run.context.fail(error)
            else:
                self._note_progress()
            return False
        if status:
            failure = f"The script {describe_exit(status)}. Its output is in the log."
            advice = self._settings.format_advice
            raise UserError(f"{failure} Note that {advice}" if advice else failure)
        self._hand_out()
        return True

    def _saved(self) -> dict[Path, list[int]]:
        return {path: stamp(path) for path in self._first.checkpoint.rglob("*") if path.is_file()}

    def _in_vain(self, saved: Mapping[Path, list[int]]) -> UserError | None:
        """If the next allocation would get no further than this one, and so on for ever."""
        if not self._resumes:
            fact, remedy = "cannot resume", "give it {checkpoint}"
        elif any(run.step > run.context.start_step for run in self._runs):
            return None
        elif self._saved() == saved:
            fact, remedy = "saved nothing in {checkpoint}", "have it save there on SIGTERM"
        elif self._has_logged:
            fact, remedy = "logged no later step than before", "have it resume from {checkpoint}"
        else:
            return None
        fewer = ", lower resources.train.seeds_per_job" if len(self._runs) > 1 else ""
        return UserError(
            f"The script did not end within the job's time limit, and {fact}. Raise "
            f"resources.train.runtime{fewer}, or {remedy}."
        )

    def _prepare(self) -> None:
        first, shares = self._first, self._settings.shares
        if not self._resumes or (shares and first.began_with() != self._seeds):
            for run in self._runs:
                run.start_over()
        first.output.mkdir(parents=True, exist_ok=True)
        if self._resumes:
            first.checkpoint.mkdir(exist_ok=True)
        if shares:
            SharedProcess(seed=first.seed, seeds=self._seeds).write(first.record)

    def _words(self) -> list[str]:
        values = {
            "plan": self._plan_folder,
            "task": self._settings.task,
            "seed": self._first.seed,
            "seeds": self._seeds,
            "budget": self._first.context.budget,
            "checkpoint": self._first.checkpoint,
            "device": self._site.device,
            "threads": self._site.threads,
        }
        return self._settings.line(**values, **self._settings.input_values(self._site))

    def _follow(self, process: Process, log: RunLog | None) -> int | None:
        """Its exit status, or None if it had to be killed."""
        settings, work = self._settings, self._first.context.folder
        deadline = None
        while (status := process.wait(POLL_SECONDS)) is None:
            if log:
                self._log_so_far(log.poll())
            else:  # Without a log there is no telling a stall.
                stalls.note_progress()
            if deadline is None and self._stop_reason():
                process.terminate()
                deadline = time.monotonic() + GRACE_SECONDS
            elif deadline is None and self._first.context.should_checkpoint():
                self._note_progress()
            elif deadline and time.monotonic() > deadline:
                break
        # What it logged before it failed counts as a result, once the failure is that seed's own.
        if log and (deadline is not None or (status and len(self._runs) == 1)):
            self._log_so_far(scores.run_log(settings, work).poll())
        return status

    def _log_so_far(self, curves: Mapping[str, Curve]) -> None:
        self._has_logged |= _size(curves) > self._log_size
        self._log_size = _size(curves)
        names = list(map(str, self._seeds)) if self._settings.shares else [""]
        # Only the first few seeds, in whatever order, cannot be positions that stand for others.
        if curves.keys() == set(names[: len(curves)]):
            for run, name in zip(self._runs, names[: len(curves)], strict=False):
                run.log_so_far(curves[name])

    def _stop_reason(self) -> str | None:
        return next(filter(None, [run.context.poll_stop() for run in self._runs]), None)

    def _note_progress(self) -> None:
        for run in self._runs:
            run.note_progress()

    def _hand_out(self) -> None:
        """Finish the runs, but for those whose log may be bad only because of their company."""
        settings, (first, *others) = self._settings, self._runs
        checked = bool(others and settings.scores)
        # The rest cannot be trusted either, since a log of positions with a gap looks the same.
        if checked and (lost := scores.missing_seeds(settings, first.context.folder, self._seeds)):
            first.record.unlink()
            raise UserError(f"The script logged no scores of seed {listing(lost)}.")
        for run in others:
            shutil.rmtree(run.output, ignore_errors=True)
            _copy_tree(first.output, run.output, _link)
            SharedProcess(seed=run.seed, seeds=self._seeds).write(run.record)
        # If no log is whole, the plan may misread them, and then the script need not run again.
        sound = (checked and self._with_whole_logs()) or self._runs
        for run in sound:
            run.exited.touch()
        for run in sound:
            run.finish()
        if cut := [run.seed for run in self._runs if run not in sound]:
            raise UserError(f"The script's log of seed {listing(cut)} does not end at the budget.")

    def _with_whole_logs(self) -> list[ScriptRun]:
        """A script may stop at one seed's NaN, so near the end that the others would pass."""
        logs = {run: log for run in self._runs if (log := run.whole_log()) is not None}
        diverged = [run for run, log in logs.items() if not np.isfinite(log.values[-1])]
        return [
            run
            for run, log in logs.items()
            if not diverged or run in diverged or reaches(log.steps, run.context.budget, 1)
        ]


def _size(curves: Mapping[str, Curve]) -> int:
    return sum(len(curve.steps) for curve in curves.values())


def _copy_tree(source: Path, target: Path, copy: Callable[[str, str], object]) -> None:
    shutil.copytree(source, target, symlinks=True, copy_function=copy, dirs_exist_ok=True)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Not every file system has hard links.
        shutil.copy2(source, target)
