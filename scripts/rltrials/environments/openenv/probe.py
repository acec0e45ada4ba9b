"""Play a few fixed episodes on a server, twice."""

from rltrials.api.seeds import BOUNDARY
from rltrials.api.text import Answer
from rltrials.environments.openenv.env import Remote, not_deterministic
from rltrials.settings.base import digest

SEEDS = (0, 1, BOUNDARY + 1)
MOST_TURNS = 10


def fingerprint(env: Remote) -> str:
    try:
        first, second = ({seed: _play(env, seed) for seed in SEEDS} for _ in range(2))
    finally:
        env.session.release()
    for seed in SEEDS:
        if first[seed] != second[seed]:
            raise not_deterministic(seed)
    return digest(list(first.values()))


def _play(env: Remote, seed: int) -> tuple[str, ...]:
    prompt = env.reset(seed=seed)[0]
    for turn in range(MOST_TURNS):
        choices = prompt.choices or (" I do not know.",)
        answer = Answer(prompt.lead + choices[(seed + turn) % len(choices)])
        prompt, _, terminated, truncated, _ = env.step(answer)
        if terminated or truncated:
            break
    return env.seen
