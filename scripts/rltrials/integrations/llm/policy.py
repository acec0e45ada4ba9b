"""A model, trained or not, as evaluation plays it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rltrials.api.component import Site
from rltrials.api.text import Answer, Prompt
from rltrials.integrations.llm import loading
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.sampling import Sampler
from rltrials.integrations.llm.settings import ModelSettings

_SKIPPED = Answer("", skipped=True)


class ChatPolicy:
    """Unless `final`, it skips optional turns, and free text that training did not write."""

    def __init__(
        self, settings: ModelSettings, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> None:
        whole = None if settings.has_adapter else snapshot
        model, self._chat = loading.load(settings, site, whole)
        if snapshot is not None and whole is None:
            model = loading.with_saved_adapter(model, snapshot)
        self._sampler = Sampler(model, settings)
        self.evaluation_batch = settings.evaluation_batch
        self._greedy = greedy
        self._final = final
        self._choice_only = settings.trains_choice_only and not final
        self._known: dict[Prompt, Answer] = {}
        """A greedy answer depends on the prompt alone, so it is written only once."""

    def begin(self, seeds: Sequence[int]) -> None:
        # A stream apart from the environment's, which may have the same seed.
        self._generators = [np.random.default_rng([seed, 1]) for seed in seeds]

    def act(self, episodes: Sequence[int], observations: Sequence[Prompt]) -> list[Answer]:
        asked = {
            episode: prompt
            for episode, prompt in zip(episodes, observations, strict=True)
            if self._final or not prompt.optional
        }
        if self._greedy:
            new = [prompt for prompt in dict.fromkeys(asked.values()) if prompt not in self._known]
            self._known.update(zip(new, self._answer(new, [None] * len(new)), strict=True))
            answers = {episode: self._known[prompt] for episode, prompt in asked.items()}
        else:
            generators = [self._generators[episode] for episode in asked]
            answers = dict(zip(asked, self._answer(list(asked.values()), generators), strict=True))
        return [answers.get(episode, _SKIPPED) for episode in episodes]

    def _answer(
        self, prompts: Sequence[Prompt], generators: Sequence[np.random.Generator | None]
    ) -> list[Answer]:
        completions = [
            Completion(self._chat, self._chat.tokenize(prompt, self._choice_only), generator)
            for prompt, generator in zip(prompts, generators, strict=True)
        ]
        # Sorted, so that prompts that start alike share a batch and are read together.
        queue = sorted(completions, key=lambda completion: completion.question.tokens)
        size = self.evaluation_batch
        with loading.out_of_memory(f"Lower learner.evaluation_batch (now {size})."):
            for start in range(0, len(queue), size):
                self._sampler.write(queue[start : start + size])
        return [completion.answer() for completion in completions]
