"""Hand `env_wrapper` and `env_kwargs` to the environment, so that evaluation has them too."""

from itertools import product
from typing import Any

from rltrials.api.environment import Environment
from rltrials.api.settings.base import validate
from rltrials.errors import UserError
from rltrials.integrations.sb3.names import import_path
from rltrials.integrations.sb3.settings import SB3Settings
from rltrials.integrations.sb3.zoo import has_atari_preset

PRESET_FRAMES = 4


def with_wrappers(
    environment: Environment, settings: SB3Settings, env_kwargs: dict[str, Any], by_plan: bool
) -> Environment:
    """A wrapper of the environment's own takes the place of the Zoo's, but not of the plan's."""
    preset = has_atari_preset(environment)
    if preset and settings.frame_stack not in (None, PRESET_FRAMES):
        raise UserError(
            f"frame_stack is {settings.frame_stack}, but `preset: atari` stacks {PRESET_FRAMES} "
            "frames itself. Set `frame_stack: null`."
        )
    added: list[dict[str, Any]] = []
    for name, options in (pair for wrapper in settings.env_wrapper for pair in wrapper.items()):
        if not name.endswith((".AtariWrapper", ":AtariWrapper")):
            added.append({"id": _wrapper_id(name), "options": options})
        elif not preset:
            raise UserError(
                "AtariWrapper would clip rewards and end episodes early in evaluation too. Set "
                "`preset: atari` in the environment, which takes its place."
            )
        elif options:
            raise UserError(
                f"`preset: atari` takes the place of AtariWrapper, so its {options} would have "
                "no effect. Set `env_wrapper: []` in the learner to do without them."
            )
    if not (added or env_kwargs):
        return environment
    if environment.kind != "gymnasium":
        raise UserError(
            f"env_wrapper and env_kwargs need an environment of the kind gymnasium, and this is "
            f"{environment.kind}. Remove them."
        )
    block = environment.changed()
    own = block.get("wrappers", [])
    for new, old in product(added if by_plan else (), own):
        if new["id"] == old["id"] and new["options"] != old.get("options", {}):
            raise UserError(
                f"env_wrapper and environment.wrappers both name {new['id']}, with different "
                "options. Name it in only one of them."
            )
    block["wrappers"] = own + [new for new in added if all(new["id"] != w["id"] for w in own)]
    block["options"] = env_kwargs | block.get("options", {})
    return validate(type(environment), block, "environment")


def _wrapper_id(name: str) -> str:
    """Gymnasium's own go by their names alone, as their modules move between its versions."""
    if name.startswith("gymnasium.wrappers.") or name.isidentifier():
        return name.rpartition(".")[2].rpartition(":")[2]
    return import_path(name)
