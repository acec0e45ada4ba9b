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
        self._tokens: list[int] = []
        self.room = question.free_tokens
        """The most tokens of free text that may still come."""
        self.masks: list[Tokens] = []
        """For each token, the tokens that were allowed in its place; empty if all were."""
        self.choice: int | None = None
        """Its place among the question's ranked choices, once it is drawn."""
        self.entropy: float | None = None
        """Among the prompt's choices."""
        self.log_probabilities: list[float] = []
        self.entropies: list[float] = []
        """These two have a value for each decision that was sampled."""
        self.done = self.truncated = False
        self._in_free_text = question.constrained or question.prompt.then is None

    @property
    def tokens(self) -> Tokens:
        return tuple(self._tokens)

    @property
    def last(self) -> int:
        return self._tokens[-1]

    @property
    def context(self) -> Tokens:
        return self.question.tokens + self.tokens

    @property
    def openings(self) -> Tokens:
        """The next tokens that keep to one of the choices."""
        depth, choices = len(self._tokens), self.question.choices
        if self.choice is not None:
            choices = (choices[self.choice],)
        fitting = (it for it in choices if len(it) > depth and it[:depth] == self.tokens)
        return tuple(sorted({choice[depth] for choice in fitting}))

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
        self.masks.append(mask := self.allowed)
        self._tokens.append(token)
        self.room -= not mask
        full = self.room <= 0 and not self.allowed
        ended = token in self._chat.ends or (self._may_stop() and self._stop() is not None)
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

    def _may_stop(self) -> bool:
        """By the last tokens alone, as decoding them all at each one would take quadratic time."""
        stops, then = self.question.prompt.stop, self.question.prompt.then or ""
        if not stops:
            return False
        longest = max(len(text.encode()) for text in (*stops, then))
        tail = self._chat.text(self.question, self._tokens[-longest - 4 :])
        self._in_free_text |= then in tail
        return self._in_free_text and any(stop in tail for stop in stops)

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
