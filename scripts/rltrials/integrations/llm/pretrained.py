"""The `pretrained` learner, which evaluates a model as it is."""

import json
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import model_validator

from rltrials.api.component import Baseline, Recipe, Site
from rltrials.api.environment import Environment
from rltrials.api.pretrained_model import ADAPTER_CONFIG, PretrainedAdapter
from rltrials.integrations.llm.factory import ModelLearner


class Pretrained(ModelLearner):
    """A model or an adapter that is evaluated as it is, and never trained."""

    trains: ClassVar[bool] = False
    unhashed: ClassVar[tuple[str, ...]] = ("evaluation_batch",)

    kind: Literal["pretrained"] = "pretrained"
    adapter: str | None = None
    """A peft adapter of `model`, on the hub or in a folder. A folder that names its base model can
    also be given as `model`."""
    adapter_revision: str | None = None
    """A commit, tag or branch of the adapter on the hub."""

    @model_validator(mode="before")
    @classmethod
    def _adapter_as_model(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("adapter"):
            return given
        if not (file := Path(str(given.get("model"))).expanduser() / ADAPTER_CONFIG).is_file():
            return given
        try:
            config = json.loads(file.read_bytes())
            base = {"model": config["base_model_name_or_path"], "revision": config.get("revision")}
        except (ValueError, KeyError, TypeError):
            raise ValueError(
                f"{file} names no base model. Give that as `model`, and this as `adapter`"
            ) from None
        return given | base | {"adapter": given["model"]}

    @property
    def _adapter(self) -> PretrainedAdapter | None:
        if not self.adapter:
            return None
        return PretrainedAdapter(source=self.adapter, revision=self.adapter_revision)

    def recipes(self) -> list[Recipe]:
        return [self.pretrained, *filter(None, [self._adapter])]

    def baselines(self) -> dict[str, Baseline]:
        return {}

    def unused_settings(self) -> dict[str, str]:
        unused = {"evaluation_batch": ""}
        return unused | ({} if self.adapter else {"adapter_revision": "there is no `adapter`"})

    def check(self, environment: Environment, site: Site) -> None:
        for recipe in self.recipes():
            recipe.check(site)

    def saved(self, site: Site, snapshot: Path | None) -> Path | None:
        return self._adapter.fetched(site) if self._adapter else None
