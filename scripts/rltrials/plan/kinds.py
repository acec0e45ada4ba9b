"""The `kind` that a plan names, and the class that it stands for."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from rltrials.errors import UserError
from rltrials.plan.settings import fold, suggest, validate

# Named by path, since these packages import this one.
ENVIRONMENTS = {
    "boardsim": "rltrials.environments.boardsim.settings:BoardSim",
    "codereview": "rltrials.environments.codereview.settings:CodeReview",
    "gameboy": "rltrials.environments.gameboy.settings:GameBoy",
    "gymnasium": "rltrials.environments.gymnasium.settings:Gymnasium",
}
LEARNERS = {
    "a2c": "rltrials.learners.ppo.settings:A2C",
    "grpo": "rltrials.learners.grpo.settings:GRPO",
    "ppo": "rltrials.learners.ppo.settings:PPO",
    "recurrent_ppo": "rltrials.learners.ppo.settings:RecurrentPPO",
    "reinforce": "rltrials.learners.reinforce.settings:Reinforce",
}


def build(kinds: Mapping[str, str], given: Mapping[str, Any], where: str) -> Any:
    """The component that a block of a plan describes; `where` is the block's key."""
    settings = {fold(key): value for key, value in given.items()}
    if "kind" not in settings:
        raise UserError(f"{where}.kind: this key is required. Choose from: {', '.join(kinds)}.")
    kind = fold(settings["kind"])
    if kind not in kinds:
        raise UserError(f"{where}.kind: unknown kind {kind!r}. {suggest(kind, kinds)}")
    return validate(pkgutil.resolve_name(kinds[kind]), {**settings, "kind": kind}, where)
