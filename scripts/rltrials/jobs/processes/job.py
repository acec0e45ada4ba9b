"""A job's command line, and the function that it stands for."""

import pkgutil
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Self

from rltrials.storage.paths import RunPaths, StudyPaths

FAILED, STOPPED = 70, 130
"""The exit statuses of a job that has itself told of its end."""
THEN = "then"
"""Among the further runs of a job, the word that begins another process."""
# Named by path, so that a job imports only what it needs.
FUNCTIONS = {
    "prepare": "rltrials.jobs.train:prepare",
    "trial": "rltrials.jobs.tune:trial",
    "winner": "rltrials.jobs.tune:winner",
    "train": "rltrials.jobs.train:train",
    "evaluate": "rltrials.jobs.evaluate:evaluate",
    "replay": "rltrials.jobs.replay:replay",
    "look": "rltrials.jobs.summaries:look",
    "scores": "rltrials.jobs.summaries:scores",
    "stats": "rltrials.jobs.summaries:stats",
    "figure": "rltrials.jobs.summaries:figure",
    "ledger": "rltrials.jobs.summaries:ledger",
    "report": "rltrials.jobs.summaries:report",
    "paper": "rltrials.jobs.summaries:paper",
    "cards": "rltrials.jobs.summaries:cards",
}


class Job(NamedTuple):
    frozen_plan: Path
    name: str
    target: str = ""
    threads: int = 1
    gpus: float = 0
    others: tuple[str, ...] = ()
    """More targets."""

    @classmethod
    def parse(cls, words: list[str]) -> Self:
        plan, name, target, threads, given, *others = words + ["", "1", "0"][len(words) - 2 :]
        gpus = count if 0 < (count := float(given)) < 1 else int(count)
        return cls(Path(plan), name, target, int(threads), gpus, tuple(others))

    def turns(self) -> Iterator[Self]:
        """A job for each process that it takes."""
        for between, words in groupby((self.target, *self.others), THEN.__eq__):
            if not between:
                target, *others = words
                yield self._replace(target=target, others=tuple(others))

    def members(self) -> list[Self]:
        """Of one turn, a job for each target."""
        return [self._replace(target=it, others=()) for it in (self.target, *self.others)]

    @property
    def plays(self) -> bool:
        """Whether it makes an environment."""
        return self.name in ("trial", "train", "evaluate", "replay")

    @property
    def is_summary(self) -> bool:
        return not self.plays and self.name != "prepare"

    @property
    def function(self) -> Callable[..., None]:
        return pkgutil.resolve_name(FUNCTIONS[self.name])

    @property
    def arguments(self) -> tuple[str | float, ...]:
        """Those of its function, after the study."""
        if self.plays:
            return self.target, self.threads, self.gpus, *self.others
        return (self.target,) if self.target else ()

    @property
    def paths(self) -> RunPaths:
        """Where its attempts are recorded. Found without the plan, which may be what fails."""
        study = StudyPaths(self.frozen_plan.absolute().parents[1])
        if self.is_summary:
            return study.summary_job("-".join(filter(None, [self.name, self.target])))
        return study.run(self.target) if self.plays else study.preparation(self.target)
