"""The checkpoints of `ppo`, `recurrent_ppo` and `a2c` in formats 1 and 2.

They hold the states of a Stable-Baselines3 policy and its optimiser, as torch saves them. Such a
file is converted as a run resumes from it, since to read it is to run its environments' code.
"""

import hashlib
import io
from collections.abc import Callable
from typing import Any

import numpy as np

State = dict[str, Any]
_ZIP = b"PK"
_ALIASES = ("pi_features_extractor.", "vf_features_extractor.")


def or_released(loads: Callable[[bytes], State]) -> Callable[[bytes], State]:
    return lambda state: _converted(state) if state.startswith(_ZIP) else loads(state)


def _converted(state: bytes) -> State:
    import torch

    old = torch.load(io.BytesIO(state), "cpu", weights_only=False)
    weights = {k: it.numpy() for k, it in old["weights"].items() if not k.startswith(_ALIASES)}
    squares, means, count = _moments(old["optimizer"])
    # Actions and minibatches came from global generators, and now come from the run's own.
    seed = hashlib.sha256(np.asarray(old["generators"]["cpu"]).tobytes()).digest()
    lstm = old.get("lstm")
    return old | {
        "weights": weights,
        "squares": dict(zip(weights, squares, strict=True)),
        "means": dict(zip(weights, means, strict=True)),
        "gradient_steps": count,
        "generator": np.random.default_rng(list(seed)).bit_generator.state,
        "memory": lstm and np.array([[part[0].numpy() for part in pair] for pair in lstm]),
        "novelty": _novelty(old["novelty"]) if "novelty" in old else None,
    }


def _moments(optimizer: State) -> tuple[list[np.ndarray], list[np.ndarray], int]:
    """Of our own Adam, or of torch's Adam or RMSprop."""
    if "state" in optimizer:
        each = [optimizer["state"][index] for index in optimizer["param_groups"][0]["params"]]
        squares = [it.get("exp_avg_sq", it.get("square_avg")) for it in each]
        means = [it.get("exp_avg", 0 * square) for it, square in zip(each, squares, strict=True)]
        count = each[0]["step"]
    else:
        squares, means = optimizer["exp_avg_sqs"], optimizer["exp_avgs"]
        count = optimizer["state_steps"][0]
    return [it.numpy() for it in squares], [it.numpy() for it in means], int(count)


def _novelty(old: State) -> State:
    networks = old["distillation"]
    target, predictor = (
        {k[2:]: it.numpy() for k, it in networks["weights"].items() if k.startswith(f"{index}.")}
        for index in range(2)
    )
    squares, means, count = _moments(networks["optimizer"])
    rows = [
        np.concatenate([it.ravel() for it in row]) for row in (predictor.values(), squares, means)
    ]
    networks = {
        "target": target,
        "predictor": np.array(rows),
        "gradient_steps": count,
        "moments": networks["moments"],
    }
    return old | {"distillation": networks}
