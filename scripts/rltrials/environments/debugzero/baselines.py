"""A policy that knows the mutations, but cannot read."""

from collections.abc import Sequence

import numpy as np

from rltrials.api.text import Answer
from rltrials.environments.code.mutations import edits
from rltrials.environments.debugzero.edits import editable_lines
from rltrials.environments.debugzero.prompts import CodePrompt


class RandomEdit:
    """Makes one of the edits that fit the code it is shown, in either role."""

    def begin(self, seeds: Sequence[int]) -> None:
        self._generators = [np.random.default_rng([seed, 1]) for seed in seeds]

    def act(self, episodes: Sequence[int], observations: Sequence[CodePrompt]) -> list[Answer]:
        return list(map(self._answer, episodes, observations))

    def _answer(self, episode: int, prompt: CodePrompt) -> Answer:
        lines = editable_lines(prompt.code)
        fitting = [edit for edit in edits(prompt.code) if edit.line in lines]
        if not fitting:
            return Answer(prompt.lead)
        return Answer(prompt.write(fitting[self._generators[episode].integers(len(fitting))]))
