"""An answer as it is written, token by token."""

import numpy as np

from rltrials.api.text import Answer
from rltrials.integrations.llm.chat import Chat, TokenizedPrompt, Tokens


class Completion:
    """Takes its randomness from `generator`, or is greedy without one."""

    def __init__(
        self, chat: Chat, question: TokenizedPrompt, generator: np.random.Generator | None
    ) -> None:
        self._chat = chat
        self.question = question
        self.generator = generator
        self.tokens: Tokens = ()
        self.masks: list[Tokens] = []
        """For each token, the tokens that were allowed in its place; empty if all were."""
        self.choice: int | None = None
        """Its place among the question's ranked choices, once it is drawn."""
        self.entropy: float | None = None
        """Among the prompt's choices."""
        self.log_probabilities: list[float] = []
        self.entropies: list[float] = []
        """These two have a value for each decision."""
        self.done = self.truncated = False

    @property
    def context(self) -> Tokens:
        return self.question.tokens + self.tokens

    @property
    def openings(self) -> Tokens:
        """The next tokens that keep to one of the choices."""
        depth, choices = len(self.tokens), self.question.choices
        if self.choice is not None:
            choices = (choices[self.choice],)
        fitting = (choice for choice in choices if choice[:depth] == self.tokens)
        return tuple(sorted({choice[depth] for choice in fitting if len(choice) > depth}))

    @property
    def allowed(self) -> Tokens:
        return self.openings if self.question.constrained else ()

    @property
    def decided(self) -> list[int]:
        """The places of the tokens that the model picked. Forced ones carry no loss."""
        return [place for place, mask in enumerate(self.masks) if len(mask) != 1]

    @property
    def decisions(self) -> int:
        """A choice that is drawn whole counts as one, like a token that is picked."""
        return (self.choice is not None) + len(self.decided)

    def write(self, token: int) -> None:
        self.masks.append(self.allowed)
        self.tokens += (token,)
        full = not self.allowed and self.masks.count(()) >= self.question.free_tokens
        ended = token in self._chat.ends or self._stop() is not None
        self.done, self.truncated = ended or full, full and not ended

    def write_forced(self) -> None:
        """Write on for as long as there is nothing to decide."""
        while not self.done and len(self.allowed) == 1:
            self.write(self.allowed[0])

    def answer(self) -> Answer:
        prompt = self.question.prompt
        text = self._chat.text(self.question, self.tokens)[: self._stop()]
        skipped = prompt.then is not None and self.question.free_tokens == 0
        return Answer(prompt.lead + text, skipped, self.entropy, self.tokens, self.truncated)

    def _stop(self) -> int | None:
        """Where in the text the first stop string of the free text starts."""
        if not self.question.prompt.stop or () not in self.masks:
            return None
        text, then = self._chat.text(self.question, self.tokens), self.question.prompt.then
        if self.question.constrained or then is None:
            start = len(self._chat.text(self.question, self.tokens[: self.masks.index(())]))
        elif then in text:  # The model wrote the choice and what follows it by itself.
            start = text.index(then) + len(then)
        else:
            return None
        found = [text.find(stop, start) for stop in self.question.prompt.stop]
        return min((place for place in found if place >= 0), default=None)
