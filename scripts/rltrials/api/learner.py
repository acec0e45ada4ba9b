"""The base of a `learner` block, and what it says about batches of runs."""

from __future__ import annotations

import dis
import json
import shutil
import sys
from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from rltrials.api.component import Component, Policy, Site
from rltrials.api.environment import Environment
from rltrials.api.figures.base import Figure
from rltrials.api.training import Alone, BatchTrainer, Trainer, TrainingContext, default_loop
from rltrials.errors import UserError


@dataclass(frozen=True)
class Batching:
    """How a run can be trained together with others, in one job."""

    key: Hashable
    """Runs share a batch only if their keys are equal, and their learners are of one class."""
    mb_per_run: float = 0
    """The memory that each further run adds to a job, its environments included."""
    most: int | None = None
    """The most runs in a batch, unless the plan sets `seeds_per_job`."""
    resumes_together: bool = False
    """Whether a checkpoint serves only the batch that wrote it, which is then kept together."""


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


class Learner(Component):
    """Trains to a budget, and loads a snapshot as a policy.

    Write either `stride` and `trainer`, for the default loop, or a loop of your own in
    `run_training`. To train several runs at once, write `batched_as`, and `batch_trainer` or
    `run_batch` in place of those.
    """

    trains: ClassVar[bool] = True
    """Otherwise its arms are fixed models, with no snapshots and no budget. This is not public."""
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
        return Alone(self.trainer(member.environment, site, member.seed, member.budget))

    def run_batch(
        self, members: Sequence[BatchMember], site: Site, contexts: Sequence[TrainingContext]
    ) -> None:
        """`run_training` for one or more runs, each with its context. `self` is the first's.

        Give an error of one run to its `context.fail`. After any other error, or if the process
        dies, the unfinished runs resume, in ever smaller batches while they make no progress.
        """
        with closing(self.batch_trainer(members, site)) as trainer:
            default_loop(trainer, [member.learner.stride for member in members], contexts)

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

    def is_servable(self) -> bool:
        """Whether `evaluation.serve` applies to it. This is not public."""
        return False

    def served_policy(
        self, site: Site, snapshot: Path | None, greedy: bool, final: bool, command: str
    ) -> Policy:
        """`policy` on a server that runs until its `close`. This is not public."""
        raise NotImplementedError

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

    def reward_figures(self, environment: Environment) -> dict[str, Figure]:
        """Curves of the terms of the reward that it logs there. This is not public."""
        return {}

    def policy_reads_environment(self) -> bool:
        """If not, its stored answers hold whatever the rewards become. This is not public."""
        code = getattr(self.policy, "__code__", None)
        if code is None or code.co_argcount < 2 or "locals" in code.co_names:
            return True
        # One instruction may name two variables.
        named = (it.argval for it in dis.get_instructions(code))
        return any(code.co_varnames[1] in (it if type(it) is tuple else [it]) for it in named)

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
