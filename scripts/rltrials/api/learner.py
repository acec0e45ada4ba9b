"""The base of a `learner` block, what it is given to train with, and its default training loop."""

from __future__ import annotations

import json
import shutil
import sys
from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from rltrials.api.component import Component, Policy, Site
from rltrials.api.environment import Environment
from rltrials.errors import UserError
from rltrials.storage.checkpoints import STATE
from rltrials.storage.paths import training_answers
from rltrials.storage.runs import LiveState


class TrainingContext(Protocol):
    """One attempt at one run. The learner owns the loop, and this owns the files and the clock."""

    seed: int
    """The run's seed."""
    budget: int
    """The step at which the run ends."""
    snapshot_steps: tuple[int, ...]
    """The steps whose policies are evaluated. The last is the budget."""
    start_step: int
    """0, or the step of the checkpoint to resume from."""
    resume_folder: Path | None
    """That checkpoint's files, as the learner wrote them. Read them before saving another."""
    warm_start_folder: Path | None
    """If the arm has a `start_from`, the snapshot to start from. Load it before any checkpoint."""
    folder: Path
    """A folder of the run's own, which the learner may make. It outlasts attempts and the run."""

    def log(self, step: int, row: dict[str, float]) -> None:
        """Add a row to the training curve. This also tells how far training has come."""

    def log_live_state(self, read: Callable[[], LiveState | None]) -> None:
        """Call `read` now and then, for the dashboard and for alerts. This is not public."""

    def due_snapshots(self) -> list[int]:
        """The `snapshot_steps` that the last row has reached, and that are not written yet."""

    def snapshot(self, step: int) -> AbstractContextManager[Path]:
        """An empty folder for the policy, which counts once the block has ended."""

    def should_checkpoint(self) -> bool:
        """Whether it is time for a checkpoint. It always is before the run has to stop.

        At the budget it is only if a longer run could go on from there.
        """

    def accepts_checkpoint(self, is_whole: Callable[[], bool] | None, size: int = 0) -> bool:
        """False for a last checkpoint that would be of no use, or too large. This is not public."""

    def checkpoint(self) -> AbstractContextManager[Path]:
        """An empty folder for all that training depends on after the last row."""

    def should_stop(self) -> bool:
        """Whether to return now, on Ctrl-C or before a time limit. The run will resume later."""

    def fail(self, error: Exception) -> None:
        """End this run with an error, such as `Diverged`, and let the rest of its batch go on.

        Use the context no more afterwards. For a run that trains alone, this raises the error.
        """

    def start_over(self) -> None:
        """Before any row, drop the checkpoint and the curve so far. This is not public."""

    def poll_stop(self) -> str | None:
        """Why to stop now, for a learner that waits on another program. This is not public."""


class Trainer(Protocol):
    """One run in progress, which the default training loop drives.

    It needs no base class. If its learner allows warm starts, it also needs `warm_start(snapshot)`,
    which loads a policy before any update and any `restore`. An optional `saves_environments()`
    returns false if `state` lacks that of the environments, so that no longer run continues it.
    """

    # Two more optional methods are not public. `live_state()` shows its episodes to the dashboard,
    # and `training_answers()` gives some of a language model's answers from the last update.

    def update(self) -> dict[str, float]:
        """Train for exactly `Learner.stride` steps, and return a row of the training curve."""

    def state(self) -> bytes:
        """All that the next update depends on, global random generators included."""

    def restore(self, state: bytes) -> None:
        """Go on from a `state` of the same run, in a new process, as if it had never stopped."""

    def snapshot(self, folder: Path) -> None:
        """Write the current policy into an empty folder, leaving training undisturbed."""

    def close(self) -> None:
        """Close its environments."""


@dataclass(frozen=True)
class Batching:
    """How a run can be trained together with others, in one job."""

    key: Hashable
    """Runs share a batch only if their keys are equal, and their learners are of one class."""
    mb_per_run: float = 0
    """The memory that each further run adds to a job, its environments included."""
    most: int | None = None
    """The most runs in a batch, unless the plan sets `seeds_per_job`."""


@dataclass(frozen=True)
class BatchMember:
    """A run of a batch. Members may differ in their budgets, and may resume at different steps."""

    learner: Learner
    """Its own learner, with the settings of its arm or its trial."""
    environment: Environment
    """Its own environment."""
    seed: int
    """Its seed, which a member of another arm may have too."""
    budget: int
    """The step at which it ends."""


class BatchTrainer(Protocol):
    """Several runs in progress, which the default training loop drives."""

    runs: Sequence[Any]
    """For each member, an object with the methods of a `Trainer`, but for `update` and `close`."""

    def update(self, going: Sequence[int]) -> Sequence[dict[str, float] | Exception]:
        """Train the members with these indices for one `stride`, and return a row for each.

        An exception in place of a row ends that run alone. A run that is left out has ended.
        """

    def close(self) -> None:
        """Close the environments of all its runs."""


class Learner(Component):
    """Trains to a budget, and loads a snapshot as a policy.

    Write either `stride` and `trainer`, for the default loop, or a loop of your own in
    `run_training`. To train several runs at once, write `batched_as`, and `batch_trainer` or
    `run_batch` in place of those.
    """

    dotted_options: ClassVar[bool] = False
    """Whether its `options` are flat, with `a` beside `a.b`. This is not public."""

    @property
    def stride(self) -> int:
        """The steps of one update. Budgets are rounded up to a multiple of it."""
        return 1

    def pair_with(self, environment: Environment) -> tuple[Self, Environment]:
        """The learner and the environment of an arm, where the settings of one depend on the other.

        It is called once, as the plan is read. What it returns is hashed, checked and trained.
        """
        return self, environment

    def dry_run_notes(self, environment: Environment, budget: int) -> list[str]:
        """Sentences that a user should read before compute is spent."""
        return []

    def unused_settings(self) -> dict[str, str]:
        """The settings that cannot affect training, given the others, each with the reason."""
        return {}

    def preloaded_modules(self) -> list[str]:
        """Installed modules that are slow to import, and that its jobs may be forked with."""
        return [name for name in ("torch", "stable_baselines3") if name in sys.modules]

    def depends_on_budget(self) -> str | None:
        """Why a longer run does not begin exactly as a shorter one, as a clause, or else None.

        With None, a run keeps its last checkpoint, and a longer budget goes on from there.
        """
        return f"{self.kind} does not say, in `depends_on_budget`, that its budget has no effect"

    def counts_prompts(self) -> bool:
        """Whether a step is one prompt, however many answers it gets."""
        return False

    def check(self, environment: Environment, site: Site) -> None:
        """Raise a UserError, before any job starts, if this cannot train there."""

    def check_warm_start(self, source: Learner) -> None:
        """Raise a UserError unless training can start from a snapshot that `source` wrote."""
        raise UserError(
            f"The learner {self.kind} takes no warm start. Remove `start_from`, or see "
            "docs/guides/environments.md for how a learner of your own takes one."
        )

    def trainer(self, environment: Environment, site: Site, seed: int, steps: int) -> Trainer:
        """For the default loop, a `Trainer` at step 0 of a run that will end at `steps`."""
        raise NotImplementedError

    def run_training(self, environment: Environment, site: Site, context: TrainingContext) -> None:
        """Train from `context.start_step` until the budget is spent, or until told to stop."""
        member = BatchMember(self, environment, context.seed, context.budget)
        self.run_batch([member], site, [context])

    def batched_as(self, environment: Environment, site: Site) -> Batching | None:
        """Which runs can be trained together with a run of this learner, or None if it needs a job.

        It is asked before any job, when recipes may not be built yet, and again by the job.
        """
        return None

    def batch_trainer(self, members: Sequence[BatchMember], site: Site) -> BatchTrainer:
        """For the default loop, a `BatchTrainer` with every member at step 0."""
        (member,) = members
        return _Alone(self.trainer(member.environment, site, member.seed, member.budget))

    def run_batch(
        self, members: Sequence[BatchMember], site: Site, contexts: Sequence[TrainingContext]
    ) -> None:
        """`run_training` for one or more runs, each with its context. `self` is the first's.

        Give an error of one run to its `context.fail`. After any other error, or if the process
        dies, the unfinished runs resume in smaller batches until the one at fault is alone.
        """
        with closing(self.batch_trainer(members, site)) as trainer:
            _train(trainer, [member.learner.stride for member in members], contexts)

    @abstractmethod
    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        """The policy in a snapshot, or the untrained one of `self.baselines()` if that is None.

        `final` is false for a run's earlier snapshots, on which a learner may spend less.
        """

    def sampling_at(self, temperature: float) -> Self:
        """This learner with a policy that samples at a temperature, for `evaluation.samples`."""
        raise UserError(
            f"evaluation.samples: the {self.kind} learner has no `sampling_at`, so its temperature "
            "cannot be set. Write that method, or take the samples out."
        )

    def export(
        self, environment: Environment, site: Site, snapshot: Path, folder: Path, merged: bool
    ) -> None:
        """Write the policy in a snapshot into `folder`, in a form to use outside the study.

        `merged` asks for an adapter to be folded into the weights of its base model.
        """
        if merged:
            raise UserError(
                f"A policy of the {self.kind} learner has no adapter to merge. Export it unmerged."
            )
        shutil.copytree(snapshot, folder, dirs_exist_ok=True)

    def usage(self, merged: bool) -> str:
        """Lines of Python that load what `export` wrote, for its model card."""
        return ""

    # What the comparison of arms asks.

    def idle_settings(self, environment: Environment, site: Site) -> dict[str, str]:
        """`unused_settings`, and by dotted key those of no effect there. This is not public."""
        return self.unused_settings()

    def effective_settings(self) -> dict[str, Any]:
        """Its settings in one form for all ways to ask for the same. This is not public."""
        return {key: value for key, value in self.changed().items() if key not in self.unhashed}

    def unlike_defaults(self, other: Learner) -> str | None:
        """If mere defaults set it apart from `other`, sentences on which. This is not public."""
        return None

    def ignores_greedy(self) -> str | None:
        """Why `greedy` makes no difference to its `policy`, if so. This is not public."""
        return None

    # What only a learner that `is_external` needs.

    def evaluation_sources(self) -> list[str]:
        """The names of the `sources` that training never reads. This is not public."""
        return []

    def snapshot_count(self, planned: int) -> int:
        """How many of the plan's snapshots it can give. This is not public."""
        return planned

    def self_reporting(self) -> dict[str, Any] | None:
        """If it scores itself and has no policy, what decides its scores. This is not public."""
        return None

    def reported_score(
        self, folder: Path, step: int, final: bool, metric: Mapping[str, Any]
    ) -> float | None:
        """At a snapshot, from what training left in its context's `folder`. This is not public.

        `metric` is one of the `metrics` in `self_reporting`, or empty for the plan's own.
        """
        raise NotImplementedError

    def reported_files(self, folder: Path, metric: Mapping[str, Any]) -> list[Path]:
        """Those that the scores are read from, which evaluation hashes. This is not public."""
        return []


class _Alone:
    """A `Trainer` as a batch of one."""

    def __init__(self, trainer: Trainer) -> None:
        self.runs: Sequence[Trainer] = [trainer]

    def update(self, going: Sequence[int]) -> list[dict[str, float]]:
        return [self.runs[0].update()]

    def close(self) -> None:
        self.runs[0].close()


def _train(trainer: BatchTrainer, strides: list[int], contexts: Sequence[TrainingContext]) -> None:
    """The default loop."""
    steps = {}  # Of the runs that have not failed.
    for index, context in enumerate(contexts):
        try:
            _load(trainer.runs[index], context)
            steps[index] = context.start_step
        except Exception as error:  # noqa: BLE001 (it is raised for that run)
            context.fail(error)
    while going := [
        index
        for index, step in steps.items()
        if step < contexts[index].budget and not contexts[index].should_stop()
    ]:
        for index, row in zip(going, trainer.update(going), strict=True):
            steps[index] += strides[index]
            try:
                if isinstance(row, Exception):
                    raise row
                _store(trainer.runs[index], contexts[index], steps[index], strides[index], row)
            except Exception as error:  # noqa: BLE001 (it is raised for that run)
                del steps[index]
                contexts[index].fail(error)


def _load(run: Any, context: TrainingContext) -> None:
    if context.warm_start_folder:
        run.warm_start(context.warm_start_folder)
    if context.resume_folder:
        run.restore((context.resume_folder / STATE).read_bytes())


def _store(
    run: Any, context: TrainingContext, step: int, stride: int, row: dict[str, float]
) -> None:
    """All that is due after an update."""
    context.log(step, row)
    if hasattr(run, "live_state"):
        context.log_live_state(run.live_state)
    wanted = step == stride or context.due_snapshots()
    if wanted and hasattr(run, "training_answers"):
        run.training_answers().write(training_answers(context.folder, step))
    for due in context.due_snapshots():
        with context.snapshot(due) as folder:
            run.snapshot(folder)
    saves = getattr(run, "saves_environments", None)
    if context.should_checkpoint() and context.accepts_checkpoint(saves):
        with context.checkpoint() as folder:
            (folder / STATE).write_bytes(run.state())


def owns_loop(learner: type[Learner]) -> bool:
    return (learner.run_training, learner.run_batch) != (Learner.run_training, Learner.run_batch)


def require_alike(own: Mapping[str, Any], source: Mapping[str, Any]) -> None:
    """For a warm start. Both hold the settings that decide what a policy's weights mean."""
    for key in {**own, **source}:
        if own.get(key) != source.get(key):
            ours, theirs = (json.dumps(side.get(key), default=str) for side in (own, source))
            raise UserError(
                f"Its learner.{key} is {ours}, but that policy's is {theirs}. Give both the same."
            )
