"""One record for each time that a costly job starts, however it ends."""

import time
from collections.abc import Mapping
from typing import Self

from pydantic import Field

from rltrials.errors import DISK_FULL
from rltrials.storage.aliases import AliasTable
from rltrials.storage.locks import is_held
from rltrials.storage.paths import DUPLICATES, PROBES, RunKey, RunPaths, StudyPaths
from rltrials.storage.records import Fields, Record

RESULT_JOBS = ("trial", "train", "evaluate", "look")
"""The jobs that show how well an arm does. A probe of its speed does not."""
SUMMARY_JOB = "summary"
KILLED_IN_STALL = "Its process got SIGKILL while it was stalled."
_LONGEST_SILENCE = 900
"""Seconds. A hang that holds the interpreter's lock also stops the heartbeat."""


UNKNOWN = "unknown"


class Installation(Fields):
    """Where an attempt's packages lay, so that an upgrade can be told from another machine."""

    place: str
    """A hash of the machine's name and the study's folder."""
    interpreter: str | None = None
    """Its `Interpreter.key`, unless the command line does not show which one it is."""
    folders: dict[str, list[str]]


class Attempt(Record):
    run: str
    job: str
    attempt: int
    """Its count for this run and job."""
    arm: str | None
    seed: int | None
    task: str | None = None
    status: str = "running"
    started: float
    started_utc: str
    steps: int = 0
    evaluation_steps: int = 0
    first_step: int | None = None
    """Where training resumed."""
    continues: str | None = None
    """The shorter run that this one went on from, whose attempts hold the earlier steps."""
    steps_per_second: float | None = None
    training_seconds: float | None = None
    """Its share of the time that its `steps` took."""
    clock: list[tuple[int, float]] | None = None
    """Steps and such seconds: at its start, its first progress, and after each snapshot."""
    batch: int = 1
    """The runs that its process trained together. Each has its share of the three times."""
    wall_seconds: float = 0.0
    cpu_seconds: float = 0.0
    gpu_seconds: float = 0.0
    peak_memory_mb: int = 0
    hardware: str
    instruction_set: str | None = None
    """The widest vector instructions that its libraries could use."""
    device: str | None = None
    host: str
    process: int | None = None
    slurm_job: str | None
    gpus: int | float
    visible_gpus: str | None
    commit: str | None
    dirty: bool | None
    packages: dict[str, str]
    """The versions of Python, of rltrials, and of what the work imported, as they were at first."""
    script: bool = False
    """Whether those are of a script's interpreter."""
    installation: Installation | None = None
    upgraded: dict[str, str] = Field(default_factory=dict)
    """Other versions that it met: at its end, or when it refused to begin."""
    inputs: dict[str, str] = Field(default_factory=dict)
    """The hashes and revisions of what a `prepare` job made."""
    evaluation: str | None = None
    """The hash of the settings that an `evaluate` job played."""
    settings: str | None = None
    """A hash of the run's settings without the hashes of code, so no edited comment alters it."""
    code: str | None = None
    """The key of the frozen code that it ran."""
    files_read: dict[str, str] = Field(default_factory=dict)
    """In older records, the hashes of the data files beside the plan that it opened."""
    scores: dict[str, float] = Field(default_factory=dict)
    """What an `evaluate` job gave the final policy on the plan's metric, as a mean over tasks."""
    log: str
    """Within the study's folder."""
    warnings: list[str] = Field(default_factory=list)
    error: str | None = None
    signal: str | None = None
    """The one that ended its process."""
    exit_status: int | None = None
    """Set if its process ended before it could record an error. Negative for a signal."""
    heartbeat: float | None = None
    """When its process last refreshed this record."""
    stalled_since: float | None = None
    """Its last progress, if that is unusually long ago."""

    @property
    def key(self) -> RunKey:
        return RunKey(self.arm or "", self.seed, self.task)

    def owned_by(self, owner: RunKey | None) -> Self:
        """Under the names that its arm and its task have now."""
        if self.arm:
            self.arm, _, self.task = self.key.owned_by(owner)
        return self

    @property
    def finished(self) -> bool:
        return self.status in ("done", "diverged")

    @property
    def gave_results(self) -> bool:
        """One that ended before its first step or score has shown nothing of its arm."""
        progressed = bool(self.steps or self.evaluation_steps or self.scores or self.finished)
        return self.job in RESULT_JOBS and (progressed or self.status == "running")

    @property
    def stalled_seconds(self) -> float | None:
        """For how long it has made no progress, if it is running and has stalled."""
        if self.status != "running":
            return None
        if self.stalled_since:
            return time.time() - self.stalled_since
        silence = time.time() - self.heartbeat if self.heartbeat else 0
        return silence if silence > _LONGEST_SILENCE else None


def read_attempts(study: StudyPaths, owners: Mapping[str, RunKey] | None = None) -> list[Attempt]:
    """Every attempt of a study, oldest first. One that died without a word is `killed`.

    `owners` has one plan's names by folder, which may be others than the study last had.
    """
    attempts, owners = [], {**AliasTable.of(study).owners, **(owners or {})}
    for path in study.attempt_files():
        attempt = Attempt.read(path)
        if attempt.status == "running" and not _is_alive(study.run(attempt.run), attempt):
            attempt = Attempt.read(path)  # It may have ended well just now.
            if attempt.status == "running":
                attempt.status = "killed"
                if study.run(attempt.run).disk_was_full(attempt.job, attempt.attempt).exists():
                    attempt.status, attempt.error = "failed", DISK_FULL
        name = attempt.run.removeprefix(DUPLICATES).removeprefix(PROBES)
        attempts.append(attempt.owned_by(owners.get(name)))
    return sorted(attempts, key=lambda attempt: (attempt.started, attempt.run))


def _is_alive(run: RunPaths, attempt: Attempt) -> bool:
    has_successor = run.attempt(attempt.job, attempt.attempt + 1).exists()
    return not has_successor and is_held(run.lock(attempt.job))
