"""What the language-model learners share: their model, policy, export and warm starts."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from rltrials.api.component import Baseline, Policy, Recipe, Site
from rltrials.api.environment import Environment
from rltrials.api.learner import Learner, require_alike
from rltrials.errors import UserError
from rltrials.integrations.llm.settings import LLMSettings
from rltrials.integrations.llm.usage import usage


class LLMLearner(LLMSettings, Learner):
    interface: ClassVar[Literal["control", "text"]] = "text"

    def recipes(self) -> list[Recipe]:
        return [self.pretrained]

    def baselines(self) -> dict[str, Baseline]:
        return {"base": Baseline(seeded=False, description="The model before any training here.")}

    def playing(self, greedy: bool) -> dict[str, Any]:
        model = {"model", "revision", "precision", "quantization", "chat_template", "chat_options"}
        decoding = {"constrain", "choose_by", "max_new_tokens"}
        sampling = set() if greedy else {"temperature", "top_p"}
        return self.model_dump(include=model | decoding | sampling)

    def counts_prompts(self) -> bool:
        return True

    def preloaded_modules(self) -> list[str]:
        return ["torch", "transformers.modeling_utils"]

    def check(self, environment: Environment, site: Site) -> None:
        self.pretrained.check(site)

    def check_warm_start(self, source: Learner) -> None:
        if not isinstance(source, LLMLearner):
            raise UserError(
                f"{self.kind} cannot read a policy of {source.kind}. Use grpo or trl for that arm."
            )
        require_alike(self._network(), source._network())

    def _network(self) -> dict[str, Any]:
        model = {"model": self.model, "revision": self.revision, "lora": self.has_adapter}
        adapter = self.model_dump(include={"lora_rank", "lora_alpha"})
        adapter["lora_targets"] = sorted(self.lora_targets)
        return model | (adapter if self.has_adapter else {})

    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        from rltrials.integrations.llm.policy import ChatPolicy

        return ChatPolicy(self, site, snapshot, greedy, final, self.evaluation_batch)

    def export(
        self, environment: Environment, site: Site, snapshot: Path, folder: Path, merged: bool
    ) -> None:
        from rltrials.integrations.llm.export import export

        export(self, site, snapshot, folder, merged and self.has_adapter)

    def usage(self, merged: bool) -> str:
        return usage(self, merged or not self.has_adapter)
