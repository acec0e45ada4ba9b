"""The settings that every language-model learner has: its model, adapter and sampling."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from rltrials.api.component import Site
from rltrials.api.pretrained_model import ADAPTER_CONFIG, PretrainedAdapter, PretrainedModel
from rltrials.api.settings.types import Count, Positive, Share
from rltrials.api.user_code import Located

DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
LORA_SETTINGS = ("lora_rank", "lora_alpha", "lora_targets")


class ModelSettings(Located):
    """A model, and how it answers."""

    model: Annotated[str, Field(min_length=1)]
    """A causal language model: its name on the Hugging Face hub, or a folder."""
    revision: str | None = None
    """A commit, tag or branch on the hub. The commit that was fetched is recorded either way."""
    adapter: str | None = None
    """A peft adapter of `model`, on the hub or in a folder. Training goes on with it, in place of a
    new one. A folder that names its base model can also be given as `model`."""
    adapter_revision: str | None = None
    """A commit, tag or branch of the adapter on the hub."""
    chat_options: dict[str, bool | int | str] = Field(default_factory=dict)
    """Passed to the chat template in training and evaluation, such as `enable_thinking`."""
    chat_template: bool = True
    """With `false`, the model reads a prompt as plain text to continue, like one that has no
    chat template."""
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    """Of the frozen model. The adapter is always fp32. Keep fp32 on a CPU."""
    quantization: Literal["none", "nf4"] = "none"
    """`nf4` keeps the frozen weights in 4 bits."""
    constrain: bool = False
    """Where a prompt lists its choices, allow no other start of an answer."""
    choose_by: Literal["token", "likelihood"] = "token"
    """With `constrain`, write a choice token by token, or read every choice to its end and draw
    from a softmax over their log-likelihoods."""
    max_new_tokens: Count = 64
    """The most tokens of free text in an answer."""
    temperature: Positive = 1.0
    """Divides the logits wherever answers are sampled."""
    top_p: Annotated[Share, Field(gt=0)] = 1.0
    """Sample only among the likeliest tokens that together have this probability."""
    evaluation_batch: Count = 16
    """Prompts that evaluation answers at once. Changing it retrains nothing."""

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

    @model_validator(mode="after")
    def _likelihood_needs_constraint(self) -> Self:
        if self.choose_by == "likelihood" and not self.constrain:
            raise ValueError("`choose_by: likelihood` needs `constrain: true`")
        return self

    @model_validator(mode="after")
    def _options_need_a_template(self) -> Self:
        if self.chat_options and not self.chat_template:
            raise ValueError("`chat_options` go to the chat template. Set `chat_template: true`")
        return self

    @property
    def has_adapter(self) -> bool:
        """Otherwise all weights are trained, and a snapshot is a whole model."""
        return True

    @property
    def pretrained(self) -> PretrainedModel:
        return PretrainedModel(source=self.model, revision=self.revision)

    @property
    def given_adapter(self) -> PretrainedAdapter | None:
        if not self.adapter:
            return None
        return PretrainedAdapter(source=self.adapter, revision=self.adapter_revision)

    def first_adapter(self, site: Site) -> Path | None:
        """The folder of the adapter that the model has before any training here."""
        return self.given_adapter.fetched(site) if self.given_adapter else None

    @property
    def trains_choice_only(self) -> bool:
        return False

    def adapter_origin(self, site: Site) -> dict[str, str | None]:
        """So that a saved adapter names the model itself, and not this study's copy of it."""
        folder = self.pretrained.local
        source = str(folder.resolve()) if folder else self.model
        return {"base_model_name_or_path": source, "revision": self.pretrained.commit(site)}


class LLMSettings(ModelSettings):
    """With what any training of it needs."""

    gradient_checkpointing: bool = False
    """Saves memory, but the gradient pass then reads the prompt once for every answer."""
    lora_rank: Count = 16
    """The rank of the LoRA adapter."""
    lora_alpha: Count = 32
    """The adapter's output is scaled by this over `lora_rank`."""
    lora_targets: tuple[str, ...] = ()
    """The layers that get an adapter, such as `[q_proj, v_proj]`. By default, every linear layer
    but the output. Models with Mamba layers, such as Falcon-H1, need this setting."""
    train_on: Literal["answer", "choice"] = "answer"
    """`choice` writes no free text after a choice in training, nor for earlier snapshots."""

    @model_validator(mode="after")
    def _choice_needs_constraint(self) -> Self:
        if self.train_on == "choice" and not self.constrain:
            raise ValueError("`train_on: choice` needs `constrain: true`, to know where one ends")
        return self

    @property
    def trains_choice_only(self) -> bool:
        return self.train_on == "choice"
