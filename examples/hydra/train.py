"""Q-learning and SARSA on a cliff walk, configured by Hydra. It knows nothing of rltrials."""

import json
import random
from collections import defaultdict
from pathlib import Path

import hydra

START, MOVES = (0, 0), [(0, 1), (1, 0), (0, -1), (-1, 0)]


def move(state, action, size):
    """The next state, and whether the step went over the cliff."""
    x, y = (min(max(at + by, 0), n - 1) for at, by, n in zip(state, action, size, strict=True))
    fell = y == 0 and 0 < x < size[0] - 1
    return START if fell else (x, y), fell


def episode(config, values, rng, epsilon):
    """Learns from one episode, and returns its length and its falls."""
    size, lr, on_policy = list(config.env.size), config.algo.lr, config.algo.on_policy

    def greedy(state):
        return max(MOVES, key=lambda action: values[state, action])

    def choose(state):
        return rng.choice(MOVES) if rng.random() < epsilon else greedy(state)

    state, action, length, falls = START, choose(START), 0, 0
    limit = config.env.max_steps
    while state != (size[0] - 1, 0) and length < limit:
        after, fell = move(state, action, size)
        chosen = choose(after)
        target = (-100 if fell else -1) + values[after, chosen if on_policy else greedy(after)]
        values[state, action] += lr * (target - values[state, action])
        state, action, length, falls = after, chosen, length + 1, falls + fell
    return length, falls


@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(config):
    values, rng, step = defaultdict(float), random.Random(config.seed), 0
    with Path("log.jsonl").open("w", buffering=1) as log:
        while step < config.steps:
            left = 1 - step / config.steps if config.explore.anneal else 1
            length, falls = episode(config, values, rng, config.explore.epsilon * left)
            step += length
            row = {"step": step, "train/return": -length - 99 * falls, "train/falls": falls}
            print(json.dumps(row), file=log)


if __name__ == "__main__":
    main()
