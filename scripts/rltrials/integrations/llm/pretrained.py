"""The `pretrained` learner, which evaluates a model as it is."""

from typing import ClassVar, Literal

from rltrials.api.component import Baseline
from rltrials.integrations.llm.factory import ModelLearner


class Pretrained(ModelLearner):
    """A model or an adapter that is evaluated as it is, and never trained."""

    trains: ClassVar[bool] = False
    unhashed: ClassVar[tuple[str, ...]] = ("evaluation_batch",)

    kind: Literal["pretrained"] = "pretrained"

    def baselines(self) -> dict[str, Baseline]:
        return {}

    def unused_settings(self) -> dict[str, str]:
        return super().unused_settings() | {"evaluation_batch": ""}
