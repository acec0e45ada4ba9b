"""The one interface of text tasks: an observation is a prompt, and an action is its answer."""

import copy
import pickle
from abc import ABC
from dataclasses import dataclass
from typing import Any, Self

import gymnasium


@dataclass(frozen=True)
class Prompt:
    """One turn's question. It holds all that the model sees: there is no running chat."""

    user: str
    """The user's message in the chat."""
    system: str | None = None
    """The system message, if any."""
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
    """Who answers, and gets the step's reward."""
    paid_later: bool = False
    """The answer's reward comes in later steps, so the episode must be played out to judge it."""
    repeats: int = 1
    """It is asked this many times in a row, so a learner may write all the answers at once."""

    def __post_init__(self) -> None:
        for name in ("choices", "stop"):  # A list will do, though prompts serve as keys.
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))


@dataclass(frozen=True)
class Answer:
    """What a policy replies to a prompt."""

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

    prompt: Prompt
    """The prompt that awaits an answer. Keep it here, or else write `load_state_dict`."""

    def branch(self) -> Self:
        """An environment at this point of this episode, whose steps leave this one as it is.

        It may be a copy, or a replay of the seed and the answers so far. State that outlives an
        episode, such as a pool of tasks, is shared with it. By default, nothing is shared.
        """
        return copy.deepcopy(self)

    def state_dict(self) -> dict[str, Any]:
        """The episode in progress and all that outlives it, as plain data."""
        return {"pickle": pickle.dumps(vars(self))}

    def load_state_dict(self, state: dict[str, Any]) -> Prompt:
        """Go back to a `state_dict`, and return the prompt that awaits an answer there."""
        self.__dict__ = pickle.loads(state["pickle"])
        return self.prompt
