"""What the policies of a loaded model and of a served one have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rltrials.api.text import Answer, Prompt


class StreamingPolicy(ABC):
    """Gives each answer once it is written. Unless `final`, it skips optional turns."""

    _final: bool

    def begin(self, seeds: Sequence[int]) -> None:
        # A stream apart from the environment's, which may have the same seed.
        self._generators = [np.random.default_rng([seed, 1]) for seed in seeds]

    def act(self, episodes: Sequence[int], observations: Sequence[Prompt]) -> list[Answer]:
        answers = dict(self.stream_answers(episodes, observations))
        return [answers[episode] for episode in episodes]

    def stream_answers(
        self, episodes: Sequence[int], prompts: Sequence[Prompt]
    ) -> Iterator[tuple[int, Answer]]:
        asked = {}
        for episode, prompt in zip(episodes, prompts, strict=True):
            if prompt.optional and not self._final:
                yield episode, Answer("", skipped=True)
            else:
                asked[episode] = prompt
        yield from self._answers(asked)

    @abstractmethod
    def _answers(self, prompts: Mapping[int, Prompt]) -> Iterator[tuple[int, Answer]]:
        """To the prompts of these episodes, in any order."""
