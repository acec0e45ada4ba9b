"""The `trl` learner."""

import importlib.util
from typing import Self, cast

from rltrials.api.component import Recipe, Site
from rltrials.api.environment import Environment
from rltrials.api.figures.base import Figure
from rltrials.api.figures.curve import CurveFigure
from rltrials.api.learner import Learner
from rltrials.api.training import TrainingContext
from rltrials.errors import UserError, require_extra
from rltrials.integrations.dataset.factory import Dataset
from rltrials.integrations.llm.factory import ANSWER_FIGURES, TRAINING_REWARD, LLMLearner
from rltrials.integrations.llm.grpo.settings import GRPOSettings
from rltrials.integrations.llm.settings import LORA_SETTINGS
from rltrials.integrations.llm.trl import launch
from rltrials.integrations.llm.trl.settings import LOSSES, TRLSettings


class TRL(TRLSettings, LLMLearner):
    """TRL's GRPO, RLOO, SFT, DPO or distillation on a data set; a step is one prompt."""

    unhashed = ("evaluation_batch", "accelerate")

    def pair_with(self, environment: Environment) -> tuple[Self, Environment]:
        if not isinstance(environment, Dataset):
            raise UserError(
                f"TRL trains on a file of prompts, and {environment.kind} has none. Use an "
                "environment of the kind dataset, or the learner grpo."
            )
        self.sources()  # A file that is missing is told here, with its arm.
        return self, environment

    def sources(self) -> dict[str, str]:
        return super().sources() | launch.config_hashes(self)

    def recipes(self) -> list[Recipe]:
        distils = self.trainer_name == "distillation"
        return [*super().recipes(), *filter(None, [self.teacher_model if distils else None])]

    def unused_settings(self) -> dict[str, str]:
        unused, trainer = super().unused_settings(), f"`trainer: {self.trainer_name}`"
        if not self.lora:
            unused |= dict.fromkeys(LORA_SETTINGS, "`lora: false` trains no adapter")
        if self.trainer_name != "sft":
            unused["completion_column"] = "only `trainer: sft` imitates answers"
        if self.trainer_name != "distillation":
            unused |= dict.fromkeys(("teacher", "teacher_revision"), f"{trainer} has no teacher")
        if not self.rewarded:
            unused["group_size"] = f"{trainer} samples no groups of answers"
        for key, option in (("learning_rate",) * 2, ("group_size", "num_generations")):
            if option in self.options:
                unused[key] = f"options.{option} wins over it"
        return unused

    def depends_on_budget(self) -> str | None:
        return "TRL lays out its schedule and its batches for the whole budget"

    def figures(self) -> dict[str, Figure]:
        figures = ANSWER_FIGURES if self.samples else {}
        if self.rewarded:
            return {"training_reward": TRAINING_REWARD, **figures}
        column, caption = LOSSES[self.trainer_name]
        return {column: CurveFigure(column, "Loss", caption), **figures}

    def dry_run_notes(self, environment: Environment, budget: int) -> list[str]:
        notes = []
        count = launch.user_config(self).get("num_processes", self.processes)
        if count != self.processes:
            notes.append(
                f"{self.accelerate} asks for {count} processes, but learner.processes decides, "
                f"and is {self.processes}."
            )
        notes += [
            f"training will need the package {package}, which is not installed here."
            for package in self._missing_packages()
        ]
        return notes

    def check(self, environment: Environment, site: Site) -> None:
        require_extra("trl", "The learner trl")
        from rltrials.integrations.llm.trl import config, data

        super().check(environment, site)
        config.check_accelerate_keys(self)
        launch.check_launch(self, site)
        config.check_options(self)
        data.answers(cast(Dataset, environment).table(), self)
        launch.check_precision(self)

    def unlike_defaults(self, other: Learner) -> str | None:
        if not isinstance(other, GRPOSettings) or self.trainer_name != "grpo":
            return None
        rate = self.options.get("learning_rate", self.learning_rate)
        if rate is None and other.learning_rate != 1e-6:
            return "TRL's default rate is 1e-6. Give `learning_rate` for both."
        if rate != 0 and other.schedule != "linear" and "lr_scheduler_type" not in self.options:
            return (
                "By default TRL lowers its rate to zero, and the other keeps it constant. Give TRL "
                "`options: {lr_scheduler_type: constant}`, or the other `schedule: linear`."
            )
        return None

    def run_training(self, environment: Environment, site: Site, context: TrainingContext) -> None:
        from rltrials.integrations.llm.trl import training

        launch.check_launch(self, site)  # Only now is it certain which GPUs the job has.
        if missing := self._missing_packages():
            raise UserError(f"These settings need {' and '.join(missing)}. Install that with pip.")
        training.train(self, cast(Dataset, environment), site, context)

    def _missing_packages(self) -> list[str]:
        """They exist only for GPUs, so a plan may be checked on a machine without them."""
        needed = {"vllm": self.options.get("use_vllm"), "deepspeed": launch.needs_deepspeed(self)}
        return [name for name in needed if needed[name] and not importlib.util.find_spec(name)]
