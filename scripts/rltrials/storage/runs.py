"""The records that jobs leave in the folders of runs, trials and inputs."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from rltrials.errors import UserError
from rltrials.storage.files import atomic
from rltrials.storage.paths import RunPaths
from rltrials.storage.records import Fields, HashedRecord, Record

RUN_FAILED = "run_failed"
TASK_HELD_OUT = "task_held_out"
SCORE_MARKS = ("self_reported", "imported", TASK_HELD_OUT, RUN_FAILED)
"""The last columns of scores.csv, which hold 0 or 1. Each is there only if some row has a 1."""


class EpisodeResult(Fields):
    seed: int
    metrics: dict[str, float | None]
    details: Any = None


class TaskResult(Fields):
    """One snapshot's episodes on one task."""

    step: int
    task: str
    distinct_episodes: int
    scores: dict[str, float | None]
    episodes: list[EpisodeResult]

    @property
    def steps_played(self) -> int:
        return sum(int(episode.metrics["length"] or 0) for episode in self.episodes)


class Failure(Record):
    """Why a run counts as failed, and from where on."""

    cause: Literal["diverged", "crashed"]
    step: int
    """The first snapshot that scores the floor."""
    reason: str


class EvaluationRecord(HashedRecord):
    format: int = 2
    arm: str
    seed: int | None
    run: str | None = None
    """The run's name, which holds the hash of its settings."""
    key: str | None = None
    """The hash of the settings of the evaluation."""
    files: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of each file that was scored, by its path in the run's folder."""
    answers: dict[str, str] = Field(default_factory=dict)
    """The same of each table of answers."""
    settings: dict[str, Any]
    evaluations: list[TaskResult] = Field(default_factory=list)
    failure: Failure | None = None
    self_reported: bool = False
    """The scores are from the learner's own log, and no episode was played."""


class CheckpointEvaluation(Record):
    """What `rltrials evaluate` played."""

    settings: dict[str, Any]
    looks: list[TaskResult]


class Turn(Fields):
    role: str
    system: str | None
    prompt: str
    answer: str
    reward: float | None
    valid: bool


class TrainingAnswers(Record):
    """One group of an update, to read: for each of its answers, the turns that were trained."""

    answers: list[list[Turn]]


class ReplayedEpisode(Fields):
    """With the `turns` of a text task, or else a clip."""

    task: str
    episode: int
    length: int
    metrics: dict[str, float | None]
    turns: list[Turn] | None = None
    gif: str | None = None
    """In base 64."""
    steps_per_frame: int | None = None
    frames_per_second: int | None = None


class ReplayRecord(Record):
    arm: str
    seed: int | None
    final: ReplayedEpisode | None = None
    untrained: ReplayedEpisode | None = None
    error: str | None = None
    no_clip: str | None = None
    """Why the environment gave no picture, so that nothing was played."""


class TrainedRecord(Record):
    arm: str
    seed: int | None
    snapshots: list[int]
    environment: dict[str, Any]
    learner: dict[str, Any]


class ContinuedRecord(Record):
    """The shorter run that a run went on from, and the step at which that ended."""

    run: str
    step: int


class CopiesRecord(Record):
    """These first seeds of an arm are one run. It lies with the first of them."""

    seeds: list[int]


class SharedProcess(Record):
    """A run's script trained other seeds too, so what it wrote is theirs as well."""

    FILE: ClassVar[str] = "rltrials-seeds.json"
    seed: int
    seeds: list[int]

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        """That of a run's `work`, or of its snapshot."""
        return cls.read(folder / cls.FILE) if (folder / cls.FILE).exists() else None


class NoCheckpoint(Record):
    """Why a finished run has kept no last checkpoint."""

    reason: str


class TrialRecord(HashedRecord):
    format: int = 2
    number: int
    seed: int | None
    values: dict[str, Any]
    score: float | None = None
    diverged: bool | None = None
    """None until the trial has ended."""
    evaluations: list[TaskResult] = Field(default_factory=list)


class BestTrial(Record):
    number: int
    values: dict[str, Any]
    score: float


class TunedRecord(Record):
    """The values that a tuned run began with."""

    values: dict[str, Any]


class PreparedRecord(Record):
    """An input's identity, and the hashes and revisions of what was `made`."""

    settings: dict[str, Any] = Field(default_factory=dict)
    version: int = 1
    sources: dict[str, str] = Field(default_factory=dict)
    made: dict[str, str]


@dataclass(frozen=True)
class LiveState:
    """What `live_state(with_screen)` returns, if an environment that `make` gives has that method.

    The learners `ppo` and `sb3` call it now and then, for the dashboard, trackers and alerts.
    """

    facts: dict[str, Any]
    """Of one moment of an episode, by name. The dashboard shows the first six."""
    reached: set[tuple[str, str]]
    """The kind and name of what training episodes have reached, such as `("room", "attic")`."""
    screen: Any = None
    """An RGB array."""


class LiveRecord(Record):
    """A run's `live.json`."""

    step: int
    facts: dict[str, Any]
    reached: dict[str, dict[str, int]]
    """By kind and name, the step that first showed each."""


def write_live_state(run: RunPaths, step: int, state: LiveState) -> None:
    reached = latest_live_state(run).reached
    for kind, name in sorted(state.reached):
        reached.setdefault(kind, {}).setdefault(name, step)
    if state.screen is not None:
        from PIL import Image

        with atomic(run.screen) as scratch:
            Image.fromarray(state.screen).save(scratch, "PNG")
    LiveRecord(step=step, facts=state.facts, reached=reached).write(run.live_state)


def latest_live_state(run: RunPaths) -> LiveRecord:
    """An empty one stands in for a file that is absent or unreadable, as no result needs it."""
    with suppress(UserError, OSError):
        return LiveRecord.read(run.live_state)
    return LiveRecord(step=0, facts={}, reached={})
