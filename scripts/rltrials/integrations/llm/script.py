"""The `llm_command` learner: a script that fine-tunes a model, which is evaluated like ours."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.api.pretrained_model import ADAPTER_CONFIG
from rltrials.api.settings.base import digest
from rltrials.errors import UserError, abridged
from rltrials.integrations.command.factory import Command
from rltrials.integrations.llm.factory import ModelLearner


class LLMCommand(ModelLearner, Command):
    """A script that saves a language model or an adapter. `{model}` is the folder of its base."""

    unhashed: ClassVar[tuple[str, ...]] = (*Command.unhashed, "evaluation_batch", "saves")
    inputs: ClassVar[tuple[str, ...]] = ("model",)

    kind: Literal["llm_command"] = "llm_command"
    saves: str
    """The folder that the script gives `save_pretrained`, within its working folder."""

    @field_validator("saves")
    @classmethod
    def _is_inside(cls, saves: str) -> str:
        if Path(saves).is_absolute() or ".." in Path(saves).parts or "{" in saves:
            raise ValueError(
                "give a plain path within the script's working folder, such as `final`"
            )
        return saves

    @model_validator(mode="after")
    def _needs_no_loader(self) -> Self:
        if self.policy_loader or self.shares:
            raise ValueError("`saves` names one run's model, so `policy` and {seeds} do not apply")
        if self.adapter:
            raise ValueError("`{model}` is a whole model. Give the script its adapter as an option")
        return self

    @property
    def has_policy(self) -> bool:
        return True

    def sources(self) -> dict[str, str]:
        return super().sources() | {"saves": digest(self.saves)}

    def evaluation_sources(self) -> list[str]:
        """So a correction of `saves` trains nothing again."""
        return ["saves"]

    def input_values(self, site: Site) -> dict[str, Any]:
        return {"model": self.pretrained.fetched(site).absolute()}

    def effective_settings(self) -> dict[str, Any]:
        return super().effective_settings() | self.playing(greedy=False)

    def check(self, environment: Environment, site: Site) -> None:
        if environment.interface != "text":
            raise UserError(f"{self.kind} is for text tasks. Use `kind: command`.")
        ModelLearner.check(self, environment, site)
        Command.check(self, environment, site)

    def saved(self, site: Site, snapshot: Path | None) -> Path | None:
        if snapshot is None:
            return None
        configs = [it for name in ("config.json", ADAPTER_CONFIG) for it in snapshot.rglob(name)]
        found = {it.parent for it in configs if any(it.parent.glob("*.safetensors"))}
        if snapshot / self.saves not in found:
            others = abridged(sorted(str(it.relative_to(snapshot)) for it in found)) or "none"
            raise UserError(
                f"The script saved no model or adapter as safetensors in {self.saves}. The folders "
                f"that hold one are: {others}. Correct learner.saves."
            )
        return snapshot / self.saves

    def export(
        self, environment: Environment, site: Site, snapshot: Path, folder: Path, merged: bool
    ) -> None:
        super().export(environment, site, snapshot / self.saves, folder, merged)
