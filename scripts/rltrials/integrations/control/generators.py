"""Global random generators for one environment, whatever else its process steps."""

import random
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import gymnasium
import numpy as np

from rltrials.api.checks.random_play import layers
from rltrials.api.environment import Environment
from rltrials.api.plugins import is_bundled
from rltrials.api.settings.trees import flatten

T = TypeVar("T")


def may_draw_globally(environment: Environment, env: gymnasium.Env[Any, Any]) -> bool:
    """Gymnasium's environments and ours never do, and are spared the cost of the exchange."""
    mixed = getattr(env.unwrapped, "_envs", [])  # The tasks of a mixture.
    parts = [environment, *(layer for it in (env, *mixed) for layer in layers(it))]
    modules = (type(part).__module__ for part in parts)
    if not all(it.startswith("gymnasium.") or is_bundled(it) for it in modules):
        return True
    # A user's function may wrap one of them around a lambda.
    return any(":" in str(value) for value in flatten(environment.model_dump()).values())


class GlobalGenerators:
    """Stands in for those of `random`, NumPy and torch during a call."""

    def __init__(self, seed: np.random.SeedSequence) -> None:
        """Each one made from a seed has another stream."""
        python, numpy, self._torch_seed = seed.spawn(1)[0].generate_state(3).tolist()
        self._python = random.Random(python).getstate()
        self._numpy = np.random.MT19937(numpy)
        self._torch: Any = None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        random.setstate(self._python)
        # Copying a state would take a hundred times as long.
        outer = np.random.mtrand.get_bit_generator()
        np.random.mtrand.set_bit_generator(self._numpy)
        if torch := sys.modules.get("torch"):
            if self._torch is None:
                torch.default_generator.manual_seed(self._torch_seed)
            else:
                torch.default_generator.set_state(torch.as_tensor(self._torch))
        try:
            return function(*arguments)
        finally:
            np.random.mtrand.set_bit_generator(outer)
            self._python = random.getstate()
            if torch:
                self._torch = torch.default_generator.get_state()

    def state(self) -> dict[str, Any]:
        torch = None if self._torch is None else np.asarray(self._torch)
        return {"python": self._python, "numpy": self._numpy.state, "torch": torch}

    def restore(self, state: dict[str, Any]) -> None:
        self._python, self._numpy.state = state["python"], state["numpy"]
        self._torch = state["torch"]
