"""The one interface of text tasks: an observation is a prompt, and an action is its answer."""

import copy
import json
import pickle
from abc import ABC
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Self

import gymnasium

from rltrials.errors import UserError


@dataclass(frozen=True)
class Prompt:
    """One turn's question. It holds all that the model sees, earlier turns included."""

    user: str = ""
    """The user's message, which comes last in the chat. With `messages` it may be left out."""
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
    messages: Sequence[Mapping[str, Any]] = ()
    """The chat so far, as chat templates take it: each message has a `role` and a `content`."""
    tools: Sequence[Mapping[str, Any]] = ()
    """The JSON schemas of the tools that the model may call."""

    def __post_init__(self) -> None:
        for name in ("choices", "stop"):  # A list will do, though prompts serve as keys.
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        for name in ("messages", "tools"):  # Copies, since the environment's chat goes on growing.
            given = getattr(self, name)
            if not isinstance(given, list | tuple) or not all(isinstance(it, dict) for it in given):
                raise UserError(f"A Prompt's `{name}` must be a list of dicts, not {given!r:.200}")
            object.__setattr__(self, name, copy.deepcopy(tuple(given)))
        for message in self.messages:
            if "role" not in message or not {"content", "tool_calls"} & message.keys():
                raise UserError(f"A message needs a `role` and a `content`: {message!r:.200}")

    def __hash__(self) -> int:
        return hash((self.lead, json.dumps(self.conversation, sort_keys=True, default=str)))

    @property
    def latest(self) -> str:
        """What the model has been told since its last answer, apart from `system`."""
        said = takewhile(lambda message: message["role"] != "assistant", reversed(self.messages))
        texts = [str(message.get("content")) for message in said][::-1]
        return "\n\n".join(filter(None, [*texts, self.user]))

    @property
    def conversation(self) -> list[dict[str, Any]]:
        """The whole chat: `system`, then `messages`, then `user`."""
        chat = [dict(message) for message in self.messages]
        if self.user or not chat:
            chat.append({"role": "user", "content": self.user})
        return chat if self.system is None else [{"role": "system", "content": self.system}, *chat]


@dataclass(frozen=True)
class Answer:
    """What a policy replies to a prompt."""

    text: str
    """The whole answer, from its `lead` on."""
    skipped: bool = False
    """An optional turn, or the free text after a choice, was not attempted."""
    entropy: float | None = None
    """How unsure the policy was among the prompt's choices, in nats, if it knows."""
    tokens: tuple[int, ...] = field(default=(), compare=False, repr=False)
    """Those that a language model wrote for it."""
    truncated: bool | None = field(default=None, compare=False, repr=False)
    """Whether it was cut off at a limit on its length, if the policy knows."""
    token_count: int | None = field(default=None, compare=False, repr=False)
    """Its length, from a policy that knows that but cannot give the `tokens`."""


class TextEnv(gymnasium.Env[Prompt, Answer], ABC):
    """An episode of prompts and answers. Write `reset` and `step` as in any Gymnasium environment.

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
        # A copy of `np_random` gives every answer of a group the same draws, so luck cancels out
        # of the comparison, and a reward that is only noise teaches nothing.
        return copy.deepcopy(self)

    def state_dict(self) -> dict[str, Any]:
        """The episode in progress and all that outlives it. By default, its pickled attributes.

        Use only dicts, lists, tuples, text, bytes and Python numbers.
        """
        return {"pickle": pickle.dumps(vars(self))}

    def load_state_dict(self, state: dict[str, Any]) -> Prompt:
        """Go back to a `state_dict`, and return the prompt that awaits an answer there."""
        self.__dict__ = pickle.loads(state["pickle"])
        return self.prompt
