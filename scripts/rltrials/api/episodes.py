"""Play a policy through seeded episodes, side by side."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium
import numpy as np

from rltrials.api.component import Policy
from rltrials.api.stalls import note_progress
from rltrials.api.text import Answer, Prompt
from rltrials.errors import Diverged, UserError

_MAY_BE_NAN = (float, np.floating, np.ndarray)


@dataclass
class Episode:
    seed: int
    metrics: dict[str, Any] = field(default_factory=lambda: {"return": 0.0, "length": 0})
    details: Any = None
    trace: Any = field(default_factory=hashlib.sha256)
    """A running hash of actions, rewards and states. Screens are left out: they animate."""
    turns: list[dict[str, Any]] = field(default_factory=list)
    """Of a text task: each prompt and its answer, to read."""


def play(
    envs: Sequence[gymnasium.Env[Any, Any]],
    policy: Policy,
    seeds: Sequence[int],
    agent: int,
    samples: int = 0,
) -> list[Episode]:
    """One episode for each seed, as many at a time as there are environments.

    Sampled actions depend on the episode's seed and on `agent`, the seed of the run. With
    `samples`, each seed is played that many times in a row, each time with other draws.
    """
    draws: list[tuple[int, ...]] = [(sample,) for sample in range(1, samples + 1)] or [()]
    pairs = [(seed, action_seed(seed, agent, *draw)) for seed in seeds for draw in draws]
    batches = (pairs[start : start + len(envs)] for start in range(0, len(pairs), len(envs)))
    return [episode for batch in batches for episode in _play_batch(envs, policy, batch)]


def action_seed(episode: int, agent: int, *sample: int) -> int:
    return int(np.random.SeedSequence([episode, agent, *sample]).generate_state(1)[0])


def _has_nan(action: Any) -> bool:
    return np.asarray(action).dtype.kind == "f" and bool(np.isnan(action).any())


def _traced(action: Any, reward: Any) -> bytes:
    """To print an array takes longer than a step of a robot."""
    if isinstance(action, np.ndarray) and action.ndim and action.dtype.kind in "biuf":
        return action.tobytes() + f" {reward};".encode()
    return f"{action} {reward};".encode()


def as_answer(given: object, prompt: Prompt) -> Answer:
    if isinstance(given, str):
        given = Answer(prompt.lead + given.removeprefix(prompt.lead))
    if not isinstance(given, Answer):
        raise UserError(
            f"The policy answered a prompt with {given!r:.80}. Return text, or an rltrials.Answer."
        )
    # A server may cut an answer within a surrogate pair, which no file could then hold.
    whole = given.text.encode(errors="replace").decode()
    return given if whole == given.text else replace(given, text=whole)


def _turn(prompt: Prompt, answer: Answer, first: bool) -> dict[str, Any]:
    """A later turn has only what is new in its prompt."""
    chat = prompt.conversation if first else []
    system = [str(it.get("content")) for it in chat if it["role"] == "system"]
    said = [it for it in chat if it["role"] != "system"]
    texts = [(f"{it['role']}: " if said[1:] else "") + str(it.get("content", "")) for it in said]
    count = (len(answer.tokens) or None) if answer.token_count is None else int(answer.token_count)
    return {
        "system": "\n\n".join(system) if system else prompt.system,
        "prompt": "\n\n".join(texts) if first else prompt.latest,
        "answer": None if answer.skipped and not answer.text else answer.text,
        "tokens": count,
        "truncated": None if answer.truncated is None else bool(answer.truncated),
    }


def _play_batch(
    envs: Sequence[gymnasium.Env[Any, Any]], policy: Policy, pairs: Sequence[tuple[int, int]]
) -> list[Episode]:
    seeds, action_seeds = zip(*pairs, strict=True)
    episodes = [Episode(seed) for seed in seeds]
    if hasattr(policy, "use_environments"):
        policy.use_environments(envs)
    policy.begin(list(action_seeds))
    active = {index: envs[index].reset(seed=seed)[0] for index, seed in enumerate(seeds)}
    while active:
        note_progress()
        indices = list(active)
        for index, action in zip(indices, policy.act(indices, list(active.values())), strict=True):
            if isinstance(action, _MAY_BE_NAN) and _has_nan(action):
                raise Diverged(f"The policy chose the action {action}, which is not a number.")
            if isinstance(prompt := active[index], Prompt):
                action = as_answer(action, prompt)
                episodes[index].turns.append(_turn(prompt, action, not episodes[index].turns))
            observation, reward, terminated, truncated, info = envs[index].step(action)
            active[index], episode = observation, episodes[index]
            episode.metrics["return"] += float(reward)
            episode.metrics["length"] += 1
            episode.trace.update(_traced(action, reward))
            if isinstance(observation, np.ndarray) and observation.dtype.kind == "f":
                episode.trace.update(observation.tobytes())
            if terminated or truncated:
                episode.metrics = info.get("metrics", {}) | episode.metrics
                episode.details = info.get("details")
                del active[index]
    return episodes
