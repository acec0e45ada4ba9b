"""The `kind` that a plan names, and the class that it stands for."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from rltrials.api.environment import Environment
from rltrials.api.learner import Learner
from rltrials.environments.registry import ENVIRONMENTS
from rltrials.errors import UserError, suggest
from rltrials.learners.registry import LEARNERS
from rltrials.plan import user_classes
from rltrials.settings.base import merge, normalize_key, validate


def build_environment(
    block: Mapping[str, Any], overrides: Mapping[str, Any], where: str
) -> Environment:
    return _build(ENVIRONMENTS, block, overrides, where)


def build_learner(block: Mapping[str, Any], overrides: Mapping[str, Any], where: str) -> Learner:
    return _build(LEARNERS, block, overrides, where)


def pair(learner: Learner, environment: Environment, where: str) -> tuple[Learner, Environment]:
    """Both, as an arm trains with them."""
    try:
        return type(learner).pair_with(learner, environment)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None


def _build(
    kinds: Mapping[str, str], block: Mapping[str, Any], overrides: Mapping[str, Any], where: str
) -> Any:
    """The component that a block of a plan describes, with an arm's overrides, at key `where`."""
    settings = {normalize_key(key): value for key, value in merge(block, overrides).items()}
    if "kind" not in settings:
        raise UserError(f"{where}.kind: this key is required. Choose from: {', '.join(kinds)}.")
    kind = "".join(str(settings["kind"]).split())
    if ":" in kind:
        model = user_classes.load_class(
            kind, Learner if kinds is LEARNERS else Environment, f"{where}.kind"
        )
    elif (kind := normalize_key(kind)) in kinds:
        model = pkgutil.resolve_name(kinds[kind])
    else:
        advice = "Name a class of your own as `module:Class`."
        raise UserError(f"{where}.kind: unknown kind {kind!r}. {suggest(kind, kinds)} {advice}")
    if "kind" in map(
        normalize_key, overrides
    ):  # An arm of another kind inherits what applies to it.
        keys = (field.alias or name for name, field in model.model_fields.items())
        kept = {*keys, *map(normalize_key, overrides)}
        settings = {key: value for key, value in settings.items() if key in kept}
    return (user_classes.build if ":" in kind else validate)(
        model, {**settings, "kind": kind}, where
    )
