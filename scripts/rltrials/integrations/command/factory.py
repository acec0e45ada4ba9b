"""The `command` learner."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from rltrials.api.component import Policy, Site
from rltrials.api.environment import Environment
from rltrials.api.figures.base import Figure
from rltrials.api.figures.curve import CurveFigure
from rltrials.api.learner import Batching, BatchMember, Learner
from rltrials.api.settings.base import digest
from rltrials.api.source_hashes import source_hashes
from rltrials.api.training import TrainingContext
from rltrials.api.user_code import import_from
from rltrials.errors import Unsound, UserError, require_extra
from rltrials.integrations.command import policy, scores, training
from rltrials.integrations.command.settings import CommandSettings
from rltrials.integrations.command.sources import check_switches, script_sources

_NO_POLICY = (
    "The script reports its own scores, so rltrials has no policy of it. Name a function that "
    "loads one as learner.policy."
)


class Command(CommandSettings, Learner):
    """A script in any language, which is run unchanged."""

    interface: ClassVar[Literal["control", "text"]] = "control"
    unhashed: ClassVar[tuple[str, ...]] = ("scores", "min_progress", "sources")
    dotted_options: ClassVar[bool] = True

    def pair_with(self, environment: Environment) -> tuple[Self, Environment]:
        first, *others = environment.tasks()
        if others and (self.self_reporting() or ("task" in self.placeholders and not self.task)):
            raise UserError(
                f"a script runs on one task, but the environment has {len(others) + 1}. List them "
                "as a `suite`."
            )
        paired = self.model_copy(update={"task": self.task or first})
        paired.sources()  # A file that is missing is told here, with its arm.
        return paired, environment

    def sources(self) -> dict[str, str]:
        loader = [self.policy_loader.partition(":")[0]] if self.policy_loader else []
        return script_sources(self, self.plan_folder) | source_hashes(self.plan_folder, *loader)

    def effective_settings(self) -> dict[str, Any]:
        task = self.task if "task" in self.placeholders else None
        return {"words": self.line(), "task": task, "policy": self.policy_loader}

    def evaluation_sources(self) -> list[str]:
        """The loader's modules, unless the script has them too."""
        own = script_sources(self, self.plan_folder) if self.policy_loader else self.sources()
        return [name for name, hash in self.sources().items() if hash not in own.values()]

    def depends_on_budget(self) -> str | None:
        return "a script may do anything with its budget"

    def is_external(self) -> bool:
        return True

    def command_line(self) -> tuple[str, ...]:
        return tuple(map(str, self.run))

    def snapshot_count(self, planned: int) -> int:
        return 1 if self.has_policy else planned

    def self_reporting(self) -> dict[str, Any] | None:
        return self.scores.changed() if self.scores and not self.has_policy else None

    def reported_score(
        self, folder: Path, step: int, final: bool, metric: Mapping[str, Any]
    ) -> float | None:
        return scores.reported_score(self, folder, step, final, metric)

    def reported_files(self, folder: Path, metric: Mapping[str, Any]) -> list[Path]:
        return scores.reported_files(self, folder, metric)

    def figures(self) -> dict[str, Figure]:
        if not self.scores:
            return {}
        column = training.curve_column(self.scores.key)
        caption = "From the script's log. Each faint line is one run, and the heavy one a trend."
        return {f"training_{column}".lower(): CurveFigure(column, self.scores.key, caption)}

    def dry_run_notes(self, environment: Environment, budget: int) -> list[str]:
        notes = [self.format_advice] if self.format_advice else []
        if not {"seed", "seeds"} & self.placeholders:
            notes.append("the command has no {seed}, so its runs cannot be repeated.")
        if getattr(environment, "id", "main") != "main" and "task" not in self.placeholders:
            notes.append("the command has no {task}, so the script must know its task.")
        if settings := _not_given(environment):
            notes.append(f"{settings} applies to the evaluation, and not to the script's training.")
        if not script_sources(self, self.plan_folder):
            notes.append(
                "the command names no file in the project, so an edit of a program outside it will "
                "not retrain it. List its files under `sources`."
            )
        return notes

    def ignores_greedy(self) -> str | None:
        import_from(self.plan_folder)
        if self.policy_loader and "greedy" not in policy.loader(self.policy_loader, self.shares)[1]:
            return f"{self.policy_loader} takes no `greedy`"
        return None

    def policy_reads_environment(self) -> bool:
        import_from(self.plan_folder)
        name = self.policy_loader
        return name is not None and "env" in policy.loader(name, self.shares)[1]

    def check(self, environment: Environment, site: Site) -> None:
        if self.scores and any("events" in pattern for pattern in self.scores.files):
            require_extra("tensorboard", "Reading TensorBoard's event files")
        if self.policy_loader:
            policy.loader(self.policy_loader, self.shares)
        check_switches(self, self.plan_folder)
        if not self.has_policy and (settings := _not_given(environment)):
            raise Unsound(
                f"{settings} would have no effect, since the script makes its own environment and "
                "reports its own scores. Pass it in learner.options. If it is meant for other "
                "arms, give this one `environment: {kind: external}`."
            )
        if not self.scores:
            scores.require_budget(self, "there is no log under learner.scores")

    def batched_as(self, environment: Environment, site: Site) -> Batching | None:
        key, resumes = digest(self.model_dump(mode="json")), "checkpoint" in self.placeholders
        return Batching(key, resumes_together=resumes) if self.shares else None

    def run_batch(
        self, members: Sequence[BatchMember], site: Site, contexts: Sequence[TrainingContext]
    ) -> None:
        training.train(self, self.plan_folder, site, contexts)

    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        if not (self.policy_loader and snapshot):
            raise UserError(_NO_POLICY)
        return policy.load_script_policy(
            self.policy_loader, self.shares, environment, site, snapshot, greedy
        )

    def export(
        self, environment: Environment, site: Site, snapshot: Path, folder: Path, merged: bool
    ) -> None:
        if not self.has_policy:
            raise UserError(_NO_POLICY)
        super().export(environment, site, snapshot, folder, merged)


def _not_given(environment: Environment) -> str:
    """The settings of an environment that never reach a script."""
    keys = sorted(environment.changed().keys() - {"kind", "id", "metrics"})
    return ", ".join(f"environment.{key}" for key in keys)
