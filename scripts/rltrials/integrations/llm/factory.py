"""What the language-model learners share: their model, policy, export and warm starts."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from rltrials.api.component import Baseline, Policy, Recipe, Site
from rltrials.api.environment import Environment
from rltrials.api.figures.base import Figure
from rltrials.api.figures.curve import CurveFigure
from rltrials.api.learner import Learner, require_alike
from rltrials.errors import UserError
from rltrials.integrations.dataset.factory import Dataset
from rltrials.integrations.llm.settings import DTYPES, LORA_SETTINGS, LLMSettings, ModelSettings

TRAINING_REWARD = CurveFigure(
    "reward",
    "Reward of a sampled answer",
    "Each arm has its own reward, so compare trends, not levels.",
)
ANSWER_FIGURES: dict[str, Figure] = {
    "answer_length": CurveFigure(
        "answer_tokens", "Tokens in an answer", "Only those that the model picked count."
    ),
    "truncated_answers": CurveFigure(
        "truncated",
        "Share of truncated answers",
        "Sampled answers that were cut off at `max_new_tokens`.",
    ),
}


class ModelLearner(ModelSettings, Learner):
    """Plays a model, or what training has made of it, with our sampler."""

    interface: ClassVar[Literal["control", "text"]] = "text"

    def recipes(self) -> list[Recipe]:
        return [self.pretrained, *filter(None, [self.given_adapter])]

    def unused_settings(self) -> dict[str, str]:
        unused = super().unused_settings()
        return unused | ({} if self.adapter else {"adapter_revision": "there is no `adapter`"})

    def baselines(self) -> dict[str, Baseline]:
        return {"base": Baseline(seeded=False, description="The model before any training here.")}

    def playing(self, greedy: bool) -> dict[str, Any]:
        model = {"model", "revision", "precision", "quantization", "chat_template", "chat_options"}
        model |= {"adapter", "adapter_revision"}
        decoding = {"constrain", "choose_by", "max_new_tokens"}
        sampling = set() if greedy else {"temperature", "top_p"}
        return self.model_dump(include=model | decoding | sampling)

    def preloaded_modules(self) -> list[str]:
        return ["torch", "transformers.modeling_utils"]

    def check(self, environment: Environment, site: Site) -> None:
        for recipe in self.recipes():
            recipe.check(site)

    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        from rltrials.integrations.llm.policy import ChatPolicy

        return ChatPolicy(self, site, self.saved(site, snapshot), greedy, final)

    def saved(self, site: Site, snapshot: Path | None) -> Path | None:
        """The folder of the adapter or the whole model to play, unless that is `model`."""
        return snapshot or self.first_adapter(site)

    def is_servable(self) -> bool:
        if self.constrain or self.quantization != "none":
            raise UserError(
                "evaluation.serve: a server gets whole weights and writes freely, so `constrain` "
                "and `quantization` would have no effect. Take them out, or `serve`."
            )
        return True

    def served_policy(
        self, site: Site, snapshot: Path | None, greedy: bool, final: bool, command: str
    ) -> Policy:
        from rltrials.integrations.llm.server.serving import ServedPolicy

        return ServedPolicy(self, site, self.saved(site, snapshot), greedy, final, command)

    def sampling_at(self, temperature: float) -> Self:
        return self.model_copy(update={"temperature": temperature, "top_p": 1.0})


class LLMLearner(LLMSettings, ModelLearner):
    def reward_figures(self, environment: Environment) -> dict[str, Figure]:
        if not isinstance(environment, Dataset) or "training_reward" not in self.figures():
            return {}
        caption = "One reward function, before its weight, in the arms that are trained on it."
        return {
            f"training_reward_{name}": CurveFigure(f"reward_{name}", f"Reward: {name}", caption)
            for name in environment.rewards_of_training()
        }

    def unused_settings(self) -> dict[str, str]:
        shaped = LORA_SETTINGS if self.adapter else ()
        return super().unused_settings() | dict.fromkeys(shaped, "`adapter` has its own shape")

    def counts_prompts(self) -> bool:
        return True

    def check_warm_start(self, source: Learner) -> None:
        if not isinstance(source, LLMLearner):
            raise UserError(
                f"{self.kind} cannot read a policy of {source.kind}. Use grpo or trl for that arm."
            )
        require_alike(*(it.model_dump(include={"model", "revision"}) for it in (self, source)))
        if not self.has_adapter or source.has_adapter:
            require_alike(self._adapter(), source._adapter())
        elif self.adapter or self.quantization != "none":
            raise UserError(
                "That arm trains all weights, so this one puts a new adapter on them as they are. "
                "Take out its `adapter` and `quantization`."
            )

    def _adapter(self) -> dict[str, Any]:
        if not self.has_adapter:
            return {"lora": False}
        shape = self.model_dump(include={"adapter", "adapter_revision", *LORA_SETTINGS})
        return {"lora": True, **shape, "lora_targets": sorted(self.lora_targets)}

    def export(
        self, environment: Environment, site: Site, snapshot: Path, folder: Path, merged: bool
    ) -> None:
        from rltrials.integrations.llm.loading import export

        export(self, site, snapshot, folder, merged and self.has_adapter)

    def usage(self, merged: bool) -> str:
        lines = _lines_to_load(self, merged or not self.has_adapter)
        lines += ['tokenizer = AutoTokenizer.from_pretrained(".")', "", *_lines_to_ask(self)]
        if self.constrain:
            lines.append(
                "# Evaluation let an answer start only with one of the prompt's choices. "
                "This does not."
            )
        lines.append(f"tokens = model.generate(**inputs, max_new_tokens={self.max_new_tokens})")
        return "\n".join([*lines, "print(tokenizer.decode(tokens[0]))"])


def _lines_to_load(settings: LLMSettings, merged: bool) -> list[str]:
    if merged:
        return [
            "from transformers import AutoModelForCausalLM, AutoTokenizer",
            "",
            'model = AutoModelForCausalLM.from_pretrained(".")',
        ]
    dtype, classes = DTYPES[settings.precision], "AutoModelForCausalLM, AutoTokenizer"
    source, quantization = "config.base_model_name_or_path,", []
    if folder := settings.pretrained.local:
        source = f"{folder.resolve().name!r},  # Put the path of the base model here."
    if settings.quantization == "nf4":
        classes += ", BitsAndBytesConfig"
        four_bits = f'bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype="{dtype}"'
        quantization = [
            "    quantization_config=BitsAndBytesConfig(",
            f"        load_in_4bit=True, {four_bits}",
            "    ),",
        ]
    return [
        "from peft import PeftConfig, PeftModel",
        f"from transformers import {classes}",
        "",
        'config = PeftConfig.from_pretrained(".")',
        "base = AutoModelForCausalLM.from_pretrained(",
        f"    {source}",
        "    revision=config.revision,",
        f'    dtype="{dtype}",',
        *quantization,
        ")",
        'model = PeftModel.from_pretrained(base, ".")',
    ]


def _lines_to_ask(settings: LLMSettings) -> list[str]:
    if not settings.chat_template:
        return ['inputs = tokenizer("Hello", return_tensors="pt").to(model.device)']
    options = "".join(f", {key}={value!r}" for key, value in settings.chat_options.items())
    return [
        'chat = [{"role": "user", "content": "Hello"}]',
        "inputs = tokenizer.apply_chat_template(",
        f'    chat, add_generation_prompt=True, return_tensors="pt"{options}',
        ").to(model.device)",
    ]
