"""The `server` learner, which evaluates a model that is served already."""

import os
import re
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator

from rltrials.api.component import Policy, Site
from rltrials.api.environment import Environment
from rltrials.api.learner import Learner
from rltrials.api.settings.types import Count, Natural, Positive, Share
from rltrials.api.text import Prompt
from rltrials.errors import Unsound, UserError, abridged, require_extra

OURS = {"model", "messages", "prompt", "max_tokens", "temperature", "top_p", "seed", "n", "stream"}
"""The parts of a request that `options` may not set."""


class Server(Learner):
    """A model behind an OpenAI-compatible server, which is evaluated and never trained."""

    interface = "text"
    trains: ClassVar[bool] = False
    unhashed: ClassVar[tuple[str, ...]] = ("key_variable", "evaluation_batch", "timeout", "retries")

    kind: Literal["server"] = "server"
    url_variable: str
    """The environment variable that holds its address, such as `http://127.0.0.1:8000/v1`."""
    key_variable: str | None = None
    """The environment variable that holds its key. Without one, no key is sent."""
    model: Annotated[str, Field(min_length=1)]
    """The server's name for the model."""
    revision: str | None = None
    """Your own label for the weights behind that name. A new one has all questions asked again."""
    chat_template: bool = True
    """With `false`, a prompt goes as plain text to the `completions` endpoint."""
    max_new_tokens: Count = 64
    """The most tokens in an answer."""
    temperature: Positive = 1.0
    """With `evaluation.actions: sampled`. Greedy answers are asked for at 0."""
    top_p: Annotated[Share, Field(gt=0)] = 1.0
    """Sample only among the likeliest tokens that together have this probability."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Further fields of each request, such as `top_k` or `chat_template_kwargs`."""
    evaluation_batch: Count = 32
    """Requests that are under way at once."""
    timeout: Positive = 600
    """The seconds that one request may take."""
    retries: Natural = 5
    """How often a failed request is repeated, after growing pauses."""

    @field_validator("url_variable", "key_variable")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", name):
            raise ValueError("give the name of an environment variable, and not its value")
        return name

    @field_validator("options")
    @classmethod
    def _leave_ours_alone(cls, options: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(options.keys() & {*OURS, "max_completion_tokens"}):
            raise ValueError(f"{taken[0]} follows from the learner's other settings. Take it out")
        return options

    def playing(self, greedy: bool) -> dict[str, Any]:
        sampling = {"temperature", "top_p"} if greedy else set()
        return self.model_dump(exclude={"kind", *self.unhashed, *sampling})

    def unused_settings(self) -> dict[str, str]:
        return dict.fromkeys(self.unhashed, "")

    def sampling_at(self, temperature: float) -> Self:
        return self.model_copy(update={"temperature": temperature, "top_p": 1.0})

    def check(self, environment: Environment, site: Site) -> None:
        require_extra("openai", "A model on a server")
        self._address()

    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        from rltrials.integrations.llm.server.client import Endpoint, ServerPolicy, is_named

        (url, key), name = self._address(), f"The server at ${self.url_variable}"
        endpoint = Endpoint(name, url, self.model, key, self.timeout, self.retries)
        request = decoding(self, greedy) | {"extra_body": self.options}
        policy = ServerPolicy(endpoint, request, self.evaluation_batch, final, self._as_text)
        with ExitStack() as unless_ready:
            unless_ready.enter_context(closing(policy))
            policy.require_obedience()
            # Some answer with the one model that they have, whichever is asked for.
            others = sorted(it for it in policy.answered_as if not is_named(it, self.model))
            if others and self.model not in policy.listed_models():
                served = endpoint.without_secrets(abridged(others))
                raise UserError(
                    f"{name} answers with the model {served}, and not {self.model}. Serve that, "
                    "or correct learner.model."
                )
            unless_ready.pop_all()
        return policy

    def _as_text(self, prompt: Prompt) -> str | None:
        from rltrials.integrations.llm.chat import plain

        if self.chat_template and prompt.lead:
            raise UserError(
                "This task writes the start of each answer, which a server's chat cannot go on "
                "from. Use `kind: pretrained` with `evaluation.serve`, or `chat_template: false`."
            )
        return None if self.chat_template else plain(prompt)

    def _address(self) -> tuple[str, str | None]:
        """With its key. A study that has its answers is also read where there is no server."""
        url, key = (
            os.environ.get(it or "", "").strip() for it in (self.url_variable, self.key_variable)
        )
        if not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", url):
            raise Unsound(
                f"The variable {self.url_variable} holds no address of a server. Set it as in "
                f"`export {self.url_variable}=http://127.0.0.1:8000/v1`, with no query."
            )
        if self.key_variable and not re.fullmatch(r"[!-~]+", key):
            raise Unsound(f"The variable {self.key_variable} holds no key. Set it before you run.")
        return url, key or None


def decoding(settings: Any, greedy: bool) -> dict[str, Any]:
    """The fields of a request that a learner's settings decide."""
    temperature, top_p = (0, 1) if greedy else (settings.temperature, settings.top_p)
    return {"max_tokens": settings.max_new_tokens, "temperature": temperature, "top_p": top_p}
