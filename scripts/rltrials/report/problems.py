"""What went wrong in an attempt, the end of its log, and what to do next."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rltrials.errors import DISK_FULL
from rltrials.storage.attempts import KILLED_IN_STALL, SUMMARY_JOB, Attempt
from rltrials.storage.paths import StudyPaths
from rltrials.storage.secrets import without_secrets
from rltrials.words import duration

TAIL_LINES, TAIL_BYTES, LINE_WIDTH = 8, 2**14, 200
_ERROR = re.compile(r"^\S* ?[\w.]*(Error|Exception|error|ERROR)(:| in |$)")


@dataclass(frozen=True)
class Problem:
    headline: str
    detail: str
    log: Path
    next_step: str

    @classmethod
    def of(cls, attempt: Attempt, study: StudyPaths) -> Self:
        """For one that failed, diverged, was killed or has stalled."""
        what = f"{attempt.run} ({attempt.job}, attempt {attempt.attempt})"
        if seconds := attempt.stalled_seconds:
            how, detail = "has stalled", f"It has made no progress for {duration(seconds)}."
        elif attempt.status == "killed":
            how = "was killed"
            detail = "All its processes ended at once: by hand, by a limit, or with their node."
        else:
            how, detail = attempt.status, attempt.error or ""
        return cls(f"{what} {how}.", detail, study.folder / attempt.log, _next_step(attempt))

    def tail(self) -> list[str]:
        """The last lines of the log, which may have been deleted."""
        with suppress(OSError), self.log.open("rb") as file:
            file.seek(max(self.log.stat().st_size - TAIL_BYTES, 0))
            text = without_secrets(file.read().decode(errors="replace"))
            return _last_lines(text.removesuffix(f"Error: {self.detail}\n"))
        return []

    def brief(self) -> str:
        """One line, with the error in the log if that is a script's own."""
        errors = [line for line in self.tail() if _ERROR.search(line) and line not in self.detail]
        return " ".join([self.headline, *self.detail.split(), *errors[-1:]])

    def __str__(self) -> str:
        lines = [f"{self.headline} {self.detail}", *(f"  | {line}" for line in self.tail())]
        return "\n".join([*lines, f"  Log: {self.log}", f"  {self.next_step}"])


def describe(problems: Sequence[Problem], in_full: int = 3) -> str:
    """Seeds often fail alike, so the later ones get a line each."""
    rest = "\n".join(problem.brief() for problem in problems[in_full:])
    return "\n\n".join([*map(str, problems[:in_full]), rest]).strip()


def _last_lines(text: str) -> list[str]:
    """Of a dump of Python's threads, it keeps the inner frames of the main one, which is last."""
    before, *threads = re.split(r"(?:Current t|T)hread 0x.*\(most recent call first\):\n", text)
    lines = before.splitlines() + (threads[-1].splitlines()[:4] if threads else [])
    lines = [line[:LINE_WIDTH].rstrip() for line in lines if line.strip()]
    # A logger or a launcher may have much to say after a script's error.
    buried = [line for line in lines[:-TAIL_LINES] if _ERROR.search(line)]
    tail = lines[-TAIL_LINES:]
    return [buried[-1], "...", *tail] if buried and not any(map(_ERROR.search, tail)) else tail


def _next_step(attempt: Attempt) -> str:
    if attempt.stalled_seconds:
        end = f"`kill -9 {attempt.process}` on {attempt.host}"
        end = f"`scancel {attempt.slurm_job}`" if attempt.slurm_job else end
        return f"If it is stuck, end it with {end}. Started again, it resumes from its checkpoint."
    if attempt.status == "killed" or attempt.error in (KILLED_IN_STALL, DISK_FULL):
        return "Started again, it resumes from its last checkpoint."
    if attempt.status == "diverged":
        return "It counts as a failed run, and scores the floor."
    if attempt.job == SUMMARY_JOB:
        return "No run is affected. Fix the cause, and run the same command."
    if attempt.job == "replay":
        return "No score is affected. Run the same command to get the report without this replay."
    if attempt.signal == "SIGKILL":
        stage = "train" if attempt.job in ("train", "trial") else "evaluate"
        return (
            f"Raise resources.{stage}.mem_mb, which also lets fewer jobs run at once, and run the "
            "same command."
        )
    advice = "Fix the cause, and run the same command."
    if attempt.run.startswith("runs/"):
        return f"{advice} If this seed always crashes, `rltrials fail` counts it as failed."
    return advice
