"""An episode on a server. It is only a seed and the answers so far, so a copy is a branch."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from rltrials.api.checks.environment import read_metrics
from rltrials.api.environment import BOUNDARY, training_seed
from rltrials.api.settings.base import digest
from rltrials.api.text import Answer, Prompt, TextEnv
from rltrials.errors import UserError
from rltrials.integrations.openenv.session import Message, Refused, shared_session
from rltrials.integrations.openenv.settings import OpenEnvSettings
from rltrials.integrations.reported_metrics import measured

_ENDED = Prompt("The episode has ended.")
_FINGERPRINT_SEEDS = (0, 1, BOUNDARY + 1)
_FINGERPRINT_TURNS = 10


class RemoteEnv(TextEnv):
    def __init__(self, settings: OpenEnvSettings) -> None:
        self._settings = settings
        self._session = shared_session(
            settings.url,
            settings.timeout,
            settings.retries,
            settings.patience,
            settings.token_variable,
        )
        self._messages: tuple[Message, ...] = ()
        self._seen: tuple[str, ...] = ()
        """A hash of the prompt, reward and ending that each message brought."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Prompt, dict[str, Any]]:
        seed = training_seed(self.np_random) if seed is None else seed
        self._messages, self._seen = (), ()
        if self._send("reset", {**self._settings.options, "seed": seed}).get("done"):
            raise UserError(f"The OpenEnv server ended the episode with seed {seed} at its reset.")
        return self.prompt, {}

    def step(self, action: Answer) -> tuple[Prompt, float, bool, bool, dict[str, Any]]:
        settings = self._settings
        text = action.text.removeprefix(self.prompt.lead).strip()
        try:
            reply = self._send("step", settings.action_for(text))
        except Refused as refusal:
            return _ENDED, self._penalty(refusal, text), True, False, self._ending(valid=False)
        done = bool(reply.get("done"))
        cut = not done and len(self._messages) > settings.max_episode_steps
        info = self._ending(valid=True) if done or cut else {}
        return self.prompt, float(reply.get("reward") or 0), done, cut, info

    def branch(self) -> Self:
        return copy.copy(self)

    def state_dict(self) -> dict[str, Any]:
        return {"messages": self._messages, "seen": self._seen}

    def load_state_dict(self, state: dict[str, Any]) -> Prompt:
        self._play(tuple(state["messages"]), tuple(state["seen"]))
        return self.prompt

    def fingerprint(self) -> str:
        """A hash of a few fixed episodes, each played twice."""
        try:
            first, second = ([self._fixed(seed) for seed in _FINGERPRINT_SEEDS] for _ in range(2))
        finally:
            self._session.release()
        for seed, once, again in zip(_FINGERPRINT_SEEDS, first, second, strict=True):
            if once != again:
                raise _not_deterministic(seed)
        return digest(first)

    def _fixed(self, seed: int) -> tuple[str, ...]:
        prompt = self.reset(seed=seed)[0]
        for turn in range(_FINGERPRINT_TURNS):
            choices = prompt.choices or (" I do not know.",)
            answer = Answer(prompt.lead + choices[(seed + turn) % len(choices)])
            prompt, _, terminated, truncated, _ = self.step(answer)
            if terminated or truncated:
                break
        return self._seen

    def _send(self, kind: str, data: Mapping[str, Any]) -> Message:
        return self._play((*self._messages, {"type": kind, "data": data}), self._seen)

    def _play(self, messages: tuple[Message, ...], before: tuple[str, ...]) -> Message:
        replies = self._session.play(messages)
        prompts = [_ENDED if r.get("done") else self._prompt(r["observation"]) for r in replies]
        seen = tuple(
            digest([prompt.user, prompt.choices, reply.get("reward"), reply.get("done")])
            for prompt, reply in zip(prompts, replies, strict=True)
        )
        if seen[: len(before)] != before:
            raise _not_deterministic(messages[0]["data"]["seed"])
        self._messages, self._seen, self.prompt = messages, seen, prompts[-1]
        self._observation = replies[-1]["observation"]
        return replies[-1]

    def _prompt(self, observation: Mapping[str, Any]) -> Prompt:
        settings = self._settings
        try:
            user = settings.prompt.format_map(observation)
            given = settings.choices
            choices = observation[given] if isinstance(given, str) else given
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise UserError(
                f"environment.prompt or environment.choices does not fit the server's observation "
                f"({type(error).__name__}: {error}). Its fields are: {', '.join(observation)}."
            ) from None
        if not isinstance(choices, list | tuple):
            raise UserError(f"environment.choices: the field {given!r} is no list: {choices!r:.80}")
        gap = " " if settings.lead else ""
        spaced = tuple(f"{gap}{choice}" for choice in choices)
        return Prompt(user, settings.system, settings.lead, spaced)

    def _penalty(self, refusal: Refused, text: str) -> float:
        """For an answer that does not fit its field. Any other refusal is the plan's fault."""
        settings = self._settings
        for fault in refusal.faults:
            elsewhere = fault["loc"] and not settings.answers_in(fault["loc"][0])
            if fault["type"] in ("missing", "extra_forbidden") or elsewhere:
                raise refusal
        if settings.invalid_reward is None:
            raise UserError(
                f"The OpenEnv server takes the answer {text!r:.80} for no valid action "
                f"({refusal.faults[0]['msg']}). Set environment.invalid_reward to what such an "
                "answer earns, or list `choices` and set `constrain: true` in the learner."
            ) from None
        return settings.invalid_reward

    def _ending(self, valid: bool) -> dict[str, Any]:
        fields = (self._observation.get("metadata") or {}) | self._observation
        metrics = read_metrics(
            measured(self._settings.reported), fields, "The server's last observation"
        )
        actions = [message["data"] for message in self._messages[1:]]
        return {"valid": valid, "metrics": metrics, "details": {"actions": actions}}


def _not_deterministic(seed: int) -> UserError:
    return UserError(
        f"The OpenEnv server is not deterministic: for the seed {seed} and the same actions, it "
        "gave other prompts or rewards than before. Groups, resuming and evaluation all replay "
        "episodes, so its `reset(seed=...)` must decide all of an episode's randomness."
    )
