"""`environment: {kind: openenv}` in a plan."""

import json
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_validator

from rltrials.api.settings.base import Settings
from rltrials.api.settings.types import Count, Natural, NonNegative, Options, Positive, Real
from rltrials.integrations.reported_metrics import ReportedMetrics

ANSWER = "{answer}"
_SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}


class OpenEnvSettings(Settings):
    url: str = Field(exclude=True)
    """Where the server listens, such as `http://127.0.0.1:8000`. It enters no hash."""
    token_variable: str | None = Field(default=None, exclude=True)
    """The name of an environment variable that holds a token for the server, such as `HF_TOKEN`.
    It is sent as `Authorization: Bearer`, and is never stored."""
    name: Annotated[str, Field(min_length=1)]
    """The server's task and its version, such as `wordle-1.2`. It stands for the code."""
    prompt: Annotated[str, Field(min_length=1)]
    """What the model reads, with the observation's fields in braces: `"Solve: {question}"`.
    Earlier turns are not shown unless a field holds them."""
    system: str | None = None
    """The system prompt."""
    lead: str = ""
    """The start of each answer, written for the model and not sent to the server."""
    choices: str | tuple[str, ...] = ()
    """The valid answers, if there are few: a list, or the observation's field that lists them.
    The baseline `random` needs them."""
    action: str | dict[str, JsonValue]
    """The action's field that takes the answer, or a whole action with `{answer}` in its text."""
    options: Options = Field(default={})
    """Sent with each reset, beside the seed. A server drops those that it does not know."""
    max_episode_steps: Count = 50
    """Cut episodes after this many answers."""
    invalid_reward: Real | None = None
    """The reward of an answer that the action's type or validator refuses, which ends the
    episode. By default, such an answer is an error."""
    reported: ReportedMetrics = Field(default={}, alias="metrics")
    """Fields of the last observation, or of its `metadata`, to score."""
    timeout: Annotated[Positive, Field(le=86_400)] = Field(default=60.0, exclude=True)
    """Seconds to wait for a connection, and for each reply."""
    retries: Natural = Field(default=4, exclude=True)
    """Further tries after a failure, 1, 2, 4... seconds later. Each replays the episode."""
    patience: NonNegative = Field(default=600.0, exclude=True)
    """Seconds to wait while all of the server's sessions are taken."""

    @field_validator("url")
    @classmethod
    def _as_socket(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in _SCHEMES or not parts.hostname or parts.port == 0:
            raise ValueError("expected an address like http://127.0.0.1:8000")
        path = f"{parts.path.rstrip('/').removesuffix('/ws')}/ws"
        return parts._replace(scheme=_SCHEMES[parts.scheme], path=path, fragment="").geturl()

    @field_validator("token_variable")
    @classmethod
    def _is_no_token(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("give a variable's name in capitals, such as HF_TOKEN, not its value")
        return name

    @field_validator("action")
    @classmethod
    def _as_template(cls, action: str | dict[str, JsonValue]) -> dict[str, JsonValue]:
        if isinstance(action, str):
            return {action: ANSWER}
        if ANSWER not in json.dumps(action):
            raise ValueError(f'no field takes the answer. Give one the value "{ANSWER}", in quotes')
        return action

    def action_for(self, answer: str) -> Any:
        return json.loads(json.dumps(self.action).replace(ANSWER, json.dumps(answer)[1:-1]))

    def answers_in(self, field: object) -> bool:
        return self.action_for("a").get(field) != self.action_for("b").get(field)
