"""The `kind` that a plan names, and the class that it stands for."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from rltrials.errors import UserError
from rltrials.plan.settings import fold, merge, suggest, validate

# Named by path, since these packages import this one.
ENVIRONMENTS = {
    "boardsim": "rltrials.environments.boardsim.settings:BoardSim",
    "codereview": "rltrials.environments.codereview.settings:CodeReview",
    "debugzero": "rltrials.environments.debugzero.settings:DebugZero",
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


def build(
    kinds: Mapping[str, str], block: Mapping[str, Any], overrides: Mapping[str, Any], where: str
) -> Any:
    """The component that a block of a plan describes, with an arm's overrides, at key `where`."""
    settings = {fold(key): value for key, value in merge(block, overrides).items()}
    if "kind" not in settings:
        raise UserError(f"{where}.kind: this key is required. Choose from: {', '.join(kinds)}.")
    kind = fold(settings["kind"])
    if kind not in kinds:
        raise UserError(f"{where}.kind: unknown kind {kind!r}. {suggest(kind, kinds)}")
    model = pkgutil.resolve_name(kinds[kind])
    if "kind" in map(fold, overrides):  # An arm of another kind inherits what applies to it.
        kept = {*model.model_fields, *map(fold, overrides)}
        settings = {key: value for key, value in settings.items() if key in kept}
    return validate(model, {**settings, "kind": kind}, where)
