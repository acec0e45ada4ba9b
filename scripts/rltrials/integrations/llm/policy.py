"""A model, trained or not, as evaluation plays it."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from rltrials.api.component import Site
from rltrials.api.text import Answer, Prompt
from rltrials.integrations.llm import loading
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.sampling import Sampler
from rltrials.integrations.llm.settings import ModelSettings
from rltrials.integrations.llm.streaming import StreamingPolicy


class ChatPolicy(StreamingPolicy):
    """Unless `final`, it also skips free text that training did not write."""

    def __init__(
        self, settings: ModelSettings, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> None:
        model, self._chat = loading.load(settings, site, snapshot)
        self._sampler = Sampler(model, settings)
        self.evaluation_batch = settings.evaluation_batch
        self._greedy = greedy
        self._final = final
        self._choice_only = settings.trains_choice_only and not final
        self._known: dict[Prompt, Answer] = {}
        """A greedy answer depends on the prompt alone, so it is written only once."""

    def _answers(self, prompts: Mapping[int, Prompt]) -> Iterator[tuple[int, Answer]]:
        asking: dict[tuple[Prompt, int | None], list[int]] = {}
        for episode, prompt in prompts.items():
            if prompt in self._known:
                yield episode, self._known[prompt]
            else:
                asking.setdefault((prompt, None if self._greedy else episode), []).append(episode)
        queue = [(self._completion(*question), own) for question, own in asking.items()]
        # Sorted, so that prompts that start alike share a batch and are read together.
        queue.sort(key=lambda pair: pair[0].question.tokens)
        size = self.evaluation_batch
        for batch in (queue[start : start + size] for start in range(0, len(queue), size)):
            with loading.out_of_memory(f"Lower learner.evaluation_batch (now {size})."):
                self._sampler.write([completion for completion, _ in batch])
            for completion, own in batch:
                answer = completion.answer()
                if self._greedy:
                    self._known[completion.question.prompt] = answer
                yield from ((episode, answer) for episode in own)

    def _completion(self, prompt: Prompt, episode: int | None) -> Completion:
        generator = None if episode is None else self._generators[episode]
        return Completion(self._chat, self._chat.tokenize(prompt, self._choice_only), generator)
