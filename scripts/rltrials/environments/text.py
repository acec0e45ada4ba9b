"""The one interface of text tasks: an observation is a prompt, and an action is its answer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import gymnasium


@dataclass(frozen=True)
class Prompt:
    """One turn's question. It holds all that the model sees: there is no running chat."""

    user: str
    system: str | None = None
    lead: str = ""
    """The start of the answer, written for the model. End it before any white space."""
    choices: tuple[str, ...] = ()
    """The valid ways to go on from `lead`, if there are few. A learner may allow no other."""
    then: str | None = None
    """What stands between the choice and free text, or None if the choice ends the answer."""
    stop: tuple[str, ...] = ()
    """Free text ends before the first of these."""
    optional: bool = False
    """The turn only measures the policy, which is not trained on it. Evaluation may skip it."""
    role: str = "player"
    paid_later: bool = False
    """The answer's reward comes in later steps, so the episode must be played out to judge it."""
    repeats: int = 1
    """It is asked this many times in a row, so a learner may write all the answers at once."""


@dataclass(frozen=True)
class Answer:
    text: str
    """The whole answer, from its `lead` on."""
    skipped: bool = False
    """An optional turn, or the free text after a choice, was not attempted."""
    entropy: float | None = None
    """How unsure the policy was among the prompt's choices, in nats, if it knows."""


class TextEnv(gymnasium.Env[Prompt, Answer], ABC):
    """An episode of prompts and answers.

    A step's reward goes to the role that answered. Its `info` may hold `valid`, false if the
    answer could not be parsed; `paid`, further rewards by role, for answers given earlier; and
    `logged`, numbers whose means a learner adds to its training curve.
    """

    @abstractmethod
    def branch(self) -> Self:
        """An environment at this point of this episode, whose steps leave this one as it is.

        It may be a copy, or a replay of the seed and the answers so far. State that outlives an
        episode, such as a pool of tasks, is shared with it.
        """

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """The episode in progress and all that outlives it, as plain data."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> Prompt:
        """Go back to a `state_dict`, and return the prompt that awaits an answer there."""
