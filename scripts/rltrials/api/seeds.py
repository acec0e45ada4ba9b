"""Episode seeds. Training and evaluation draw from ranges that do not overlap."""

import numpy as np

BOUNDARY = 2**31


def training_seed(generator: np.random.Generator) -> int:
    """Draw from a NumPy generator the seed of a training episode, which evaluation never uses."""
    return int(generator.integers(BOUNDARY))


def evaluation_seeds(seed: int, episodes: int) -> list[int]:
    """Distinct seeds from BOUNDARY up. Asking for more episodes keeps the earlier ones."""
    first = int(np.random.SeedSequence(seed).generate_state(1)[0])
    return [BOUNDARY + (first + episode) % BOUNDARY for episode in range(episodes)]
