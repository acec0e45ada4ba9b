"""The policy that a script saved, loaded by a function of the user's."""

import inspect
import random
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from rltrials.api.component import Policy, Site
from rltrials.api.environment import Environment
from rltrials.api.user_code import load, user_code_errors
from rltrials.errors import UserError
from rltrials.storage.runs import SharedProcess


def loader(name: str, shares: bool) -> tuple[Callable[..., Any], set[str]]:
    """The function, and which of `env`, `greedy` and, if its script `shares`, `seed` it takes."""
    function = load(name)
    try:
        signature = inspect.signature(function)
        wanted = signature.parameters.keys() & {"env", "greedy", *["seed"] * shares}
        signature.bind(Path(), **dict.fromkeys(wanted))
    except TypeError as error:
        raise UserError(
            f"learner.policy: {name} must take the script's folder, and may take `env` and "
            f"`greedy`, and with {{seeds}} also `seed` ({error})."
        ) from None
    if shares and "seed" not in wanted:
        raise UserError(
            f"learner.policy: with {{seeds}}, the script's folder holds the policies of several "
            f"seeds. Give {name} a parameter `seed`, and load the policy of that one."
        )
    return function, wanted


def load_script_policy(
    name: str, shares: bool, environment: Environment, site: Site, folder: Path, greedy: bool
) -> Policy:
    function, wanted = loader(name, shares)
    with (
        closing(environment.make(site, environment.tasks()[0])) as env,
        user_code_errors(f"Calling {name}"),
    ):
        offered: dict[str, Any] = {"env": env, "greedy": greedy}
        if shares:
            offered["seed"] = SharedProcess.read(folder / SharedProcess.FILE).seed
        policy = function(folder, **{key: offered[key] for key in wanted})
    if hasattr(policy, "begin") and hasattr(policy, "act"):
        return policy
    if not callable(policy):
        raise UserError(
            f"{name} returned {policy!r:.80}. Return a function from an observation to an action, "
            "or an rltrials.Policy."
        )
    return _Memoryless(policy)


class _Memoryless:
    """Plays a function from an observation to an action, which may draw from global generators."""

    def __init__(self, act: Callable[[Any], Any]) -> None:
        self._act = act

    def begin(self, seeds: Sequence[int]) -> None:
        self._generators = [random.Random(seed) for seed in seeds]

    def act(self, episodes: Sequence[int], observations: Sequence[Any]) -> list[Any]:
        return list(map(self._act_alone, episodes, observations))

    def _act_alone(self, episode: int, observation: Any) -> Any:
        """Seeded anew for each step, so that no episode depends on those played beside it."""
        seed = self._generators[episode].getrandbits(32)
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(seed)
        return self._act(observation)
