"""A policy that asks an OpenAI-compatible server, many prompts at a time."""

import asyncio
import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import openai

from rltrials.api.text import Answer, Prompt
from rltrials.errors import UserError
from rltrials.integrations.llm.streaming import StreamingPolicy

# They would log each request's address, which may hold a secret.
for _library in ("openai", "httpx", "httpx2"):
    logging.getLogger(_library).setLevel(logging.WARNING)

PROBE = Prompt("Write down ten random words, and nothing else.")
"""A polite opening would be the same in most samples, and hide that a server draws them."""
PROBES, PROBE_TOKENS, HOT = 6, 12, 2.0
"""At that temperature, the highest that OpenAI takes, no model repeats itself so often."""
CUT_OFF = ("length", "max_tokens", "model_length")
ENDED = ("stop", "stop_sequence", "eos", "eos_token", "end_turn", "tool_calls", "content_filter")
"""With any other `finish_reason`, or with none, it is the server that broke an answer off."""
Json = dict[str, Any]


@dataclass(frozen=True)
class Endpoint:
    name: str
    """What messages call it, in place of its address."""
    url: str = field(repr=False)
    model: str
    key: str | None = field(default=None, repr=False)
    timeout: float = 600
    retries: int = 5

    def client(self) -> openai.AsyncOpenAI:
        parts = urlsplit(self.url)
        remote = parts.hostname not in ("127.0.0.1", "localhost", "::1")
        return openai.AsyncOpenAI(
            base_url=self.url if parts.path.strip("/") else parts._replace(path="/v1").geturl(),
            api_key=self.key or "none",  # Or else it would send OPENAI_API_KEY to any server.
            timeout=self.timeout,
            max_retries=self.retries,
            http_client=openai.DefaultAsyncHttpxClient(trust_env=remote),  # No proxy for loopback.
        )

    def without_secrets(self, text: str) -> str:
        parts = urlsplit(self.url)
        secrets = (self.url, self.key, parts.netloc, parts.username, parts.password, parts.query)
        for secret in filter(None, (*secrets, *parts.path.split("/"))):
            text = text.replace(secret, "(withheld)") if len(secret) > 5 else text
        return text


class Unreachable(UserError):
    """The server is not there, or not ready."""


class ServerPolicy(StreamingPolicy):
    def __init__(
        self,
        endpoint: Endpoint,
        decoding: Mapping[str, Any],
        at_once: int,
        final: bool,
        as_text: Callable[[Prompt], str | None],
    ) -> None:
        """`decoding` goes into each request. `as_text` gives None for a prompt that is a chat."""
        self._endpoint, self._decoding, self._as_text = endpoint, decoding, as_text
        self._at_once, self._final = at_once, final
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._client = endpoint.client()
        self.answered_as: set[str] = set()
        """The names that the server has given its model."""

    def close(self) -> None:
        with self._runner:
            self._runner.run(self._client.close())

    def _answers(self, prompts: Mapping[int, Prompt]) -> Iterator[tuple[int, Answer]]:
        seeds = {episode: int(self._generators[episode].integers(2**31)) for episode in prompts}
        return self._as_they_come({it: (prompts[it], {"seed": seeds[it]}) for it in prompts})

    def probe(self, count: int = 1, **changes: Any) -> set[str]:
        """The different answers to one short question, which is asked with several seeds."""
        changes["max_tokens"] = PROBE_TOKENS
        requests = {seed: (PROBE, changes | {"seed": seed + 1}) for seed in range(count)}
        return {answer.text for _, answer in self._as_they_come(requests)}

    def require_obedience(self) -> None:
        """Some servers take a setting and then ignore it."""

        def varies(**settings: float) -> bool:
            # In a batch, rounding can tip a near tie, so even greedy answers need not all agree.
            return len(self.probe(PROBES, **settings)) > PROBES // 2

        fault: str | bool
        # Only this shows a server that samples at a temperature of its own.
        if varies(temperature=0, top_p=1):
            fault = "samples at temperature 0"
        elif not self._decoding["temperature"]:
            return
        elif len(self.probe(PROBES, temperature=HOT, top_p=1)) == 1:
            fault = f"gave one answer {PROBES} times at temperature {HOT:g}"
        else:
            narrowed = self._decoding["top_p"] < 1
            fault = narrowed and varies(temperature=HOT, top_p=1e-6) and "samples beyond `top_p`"
        if fault:
            raise UserError(
                f"{self._endpoint.name} {fault}, so it ignores how the plan asks it to decode. "
                "Start it so that each request decides, as with `do_sample: true` in the model's "
                "generation_config.json for `transformers serve`, or use another."
            )

    def listed_models(self) -> list[str]:
        async def names() -> list[str]:
            return [
                model.id async for model in self._client.with_options(max_retries=1).models.list()
            ]

        try:
            return self._runner.run(names())
        except openai.OpenAIError:  # Not every server has a list.
            return []

    def _as_they_come(
        self, requests: Mapping[int, tuple[Prompt, Json]]
    ) -> Iterator[tuple[int, Answer]]:
        """After a failure nothing more is asked, but what is under way still arrives."""
        loop, waiting = self._runner.get_loop(), iter(requests.items())
        running: dict[asyncio.Task[Answer], int] = {}
        failure = None
        while True:
            for index, request in islice(waiting, 0 if failure else self._at_once - len(running)):
                running[loop.create_task(self._ask(*request))] = index
            if not running:
                break
            done, _ = self._runner.run(asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))
            for task in done:
                index = running.pop(task)
                if task.exception():
                    failure = failure or task.exception()
                else:
                    yield index, task.result()
        if failure:
            raise failure

    async def _ask(self, prompt: Prompt, changes: Json) -> Answer:
        request = {**self._decoding, **changes, "model": self._endpoint.model}
        if prompt.stop and prompt.then is None:
            request["stop"] = list(prompt.stop[:4])  # OpenAI takes no more.
        try:
            if (text := self._as_text(prompt)) is None:
                request |= {"tools": list(prompt.tools)} if prompt.tools else {}
                request["messages"] = prompt.conversation
                reply = await self._client.chat.completions.create(**request)
            else:
                reply = await self._client.completions.create(prompt=text, **request)
        except (openai.OpenAIError, json.JSONDecodeError) as error:
            raise self._failure(error, prompt) from None
        return self._answer(reply, prompt, request["max_tokens"], is_chat=text is None)

    def _answer(self, reply: Any, prompt: Prompt, most: int, is_chat: bool) -> Answer:
        name = self._endpoint.name
        choice = next(iter(getattr(reply, "choices", None) or ()), None)
        if not choice or (choice.message if is_chat else choice.text) is None:
            raise UserError(f"{name} replied without an answer. {_RESUME}")
        if (reason := choice.finish_reason) not in (*ENDED, *CUT_OFF):
            raise UserError(f"{name} broke an answer off (finish_reason {reason!r:.60}). {_RESUME}")
        if reply.model and reply.model not in self.answered_as:
            # A request may be repeated for so long that another server has taken the address.
            if prompt is not PROBE and not is_named(reply.model, self._endpoint.model):
                served = self._endpoint.without_secrets(reply.model)
                raise UserError(f"{name} now answers with the model {served}. {_RESUME}")
            self.answered_as.add(reply.model)
        count = reply.usage.completion_tokens if reply.usage else None
        if count and count > most + 1:  # Some count the end token too.
            raise UserError(f"{name} wrote {count} tokens, so it ignores the limit of {most}.")
        text = _message_text(choice.message) if is_chat else choice.text
        kept = _until_stop(text, prompt)
        truncated = reason in CUT_OFF and kept == text
        return Answer(prompt.lead + kept, truncated=truncated, token_count=count)

    def _failure(self, error: Exception, prompt: Prompt) -> UserError:
        endpoint = self._endpoint
        if isinstance(error, openai.APITimeoutError):
            fault = f"gave no answer within {endpoint.timeout:g} s, in {endpoint.retries + 1} tries"
            return Unreachable(f"{endpoint.name} {fault}. {_RESUME}")
        if isinstance(error, openai.APIConnectionError):
            return Unreachable(f"{endpoint.name} cannot be reached. {_RESUME}")
        if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            # Its own words may quote a part of the key.
            return UserError(f"{endpoint.name} wants another key. Set `learner.key_variable`.")
        said = endpoint.without_secrets(str(error))[:500]
        kind = Unreachable if getattr(error, "status_code", None) == 503 else UserError
        return kind(f"{endpoint.name} failed on {prompt.latest!r:.60}: {said}\n{_RESUME}")


_RESUME = "All answers so far are stored, and the next run of the study goes on from there."


def is_named(served: str, asked: str) -> bool:
    """A server may add a revision or a date to the name."""
    return bool(re.fullmatch(rf"{re.escape(asked)}(@.*|:latest|-[\d-]{{4,}})?", served))


def _message_text(message: Any) -> str:
    """As the model wrote it. A server may have taken its reasoning and its calls apart."""
    thoughts = getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None)
    calls = [call.function.model_dump_json() for call in message.tool_calls or ()]
    text = "\n".join(filter(None, [message.content, *calls]))
    if not thoughts:
        return text
    return f"<think>{thoughts}</think>{text}" if text else f"<think>{thoughts}"


def _until_stop(text: str, prompt: Prompt) -> str:
    """Stop strings count only in the free text, which follows any choice."""
    choice, then, free = text.partition(prompt.then) if prompt.then else ("", "", text)
    ends = (free.index(stop) for stop in prompt.stop if stop in free)
    return choice + then + free[: min(ends, default=None)]
