"""The `kind` that a plan names, and the class that it stands for."""

import pkgutil
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from rltrials.api import plugins
from rltrials.api.component import Component
from rltrials.api.environment import Environment
from rltrials.api.learner import Learner
from rltrials.api.settings.base import MissingKeys, merge, normalize_key, validate
from rltrials.api.settings.trees import leaves
from rltrials.api.user_code import NO_PLAN, import_from, load, located
from rltrials.errors import UserError, suggest
from rltrials.integrations.registry import ENVIRONMENTS, LEARNERS
from rltrials.plan import user_classes
from rltrials.plan.model import Plan

Block = Mapping[str, Any]
ROLES: dict[str, type[Component]] = {"environment": Environment, "learner": Learner}
_BUILT_IN = {"environment": ENVIRONMENTS, "learner": LEARNERS}


def installed(role: str) -> list[str]:
    """The kinds of rltrials itself, and those that packages offer as entry points."""
    return sorted({*_BUILT_IN[role], *plugins.names(f"{role}s")})


def model_of(role: str, kind: str) -> Any:
    """The class of an installed kind."""
    built_in, offers = _BUILT_IN[role].get(kind), plugins.named(f"{role}s", kind)
    makers = ["rltrials"] if built_in else []
    makers += map(plugins.package_of, offers)
    if not makers:
        advice = "Name a class of your own as `module:Class`."
        raise UserError(f"unknown kind {kind!r}. {suggest(kind, installed(role))} {advice}")
    if len(makers) > 1:
        raise UserError(
            f"the packages {' and '.join(makers)} each offer the kind {kind!r}. Uninstall "
            f"{makers[-1]}, or if you mean its class, write `kind: {offers[-1].value}`."
        )
    if built_in:
        return pkgutil.resolve_name(built_in)
    model = plugins.load(offers[0])
    return model if plugins.is_own(offers[0]) else user_classes.checked(model, ROLES[role])


def build_environment(block: Block, overrides: Block, where: str) -> Environment:
    return _build("environment", [block, overrides], where)


def build_learner(block: Block, overrides: Block, where: str) -> Learner:
    return _build("learner", [block, overrides], where)


def environment_of(
    plan: Plan, arm: str | None, task: str | None, changes: Block | None = None, where: str = ""
) -> Environment:
    """That of an arm, or of the baselines if `arm` is None, with any further changes."""
    layers = [*(layer.environment for layer in plan.layers(arm, task)), changes or {}]
    described = task and plan.suite[task].environment
    has_id = any(
        "id" in keys_of(layer) for layer in [*layers, plan.environment if described else {}]
    )
    where = where or (f"arms.{arm}.environment" if arm else "environment")
    return _build(
        "environment",
        [plan.environment or {"kind": "external"}, *layers],
        where,
        plan.plan_folder,
        None if has_id else task,
    )


def learner_of(
    plan: Plan, arm: str | None, task: str | None, changes: Block | None = None, where: str = ""
) -> Learner:
    layers = [plan.learner, *(layer.learner for layer in plan.layers(arm, task)), changes or {}]
    where = where or (f"arms.{arm}.learner" if arm else "learner")
    return _build("learner", layers, where, plan.plan_folder)


def pair(learner: Learner, environment: Environment, where: str) -> tuple[Learner, Environment]:
    """Both, as an arm trains with them."""
    if environment.is_external() and learner.self_reporting() is None:
        raise UserError(
            "environment: this key is required, since only a script that reports its own scores "
            "can do without. Give one, such as `environment: {kind: gymnasium, id: CartPole-v1}`."
        )
    if learner.interface != environment.interface and not learner.is_external():
        raise UserError(
            f"{where}: the learner {learner.kind} is for {learner.interface} tasks, but "
            f"{environment.kind} is a {environment.interface} task. Change one of the kinds."
        )
    import_from(folder := learner.plan_folder)
    try:
        learner, environment = learner.pair_with(environment)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    return located(learner, folder), located(environment, folder)


def keys_of(block: Block) -> set[str]:
    return set(map(normalize_key, block))


def fields_of(model: type[Component]) -> set[str]:
    return {field.alias or name for name, field in model.model_fields.items()}


def _dotted_options(layers: Sequence[Block], where: str) -> dict[Any, Any]:
    """Each layer's are flattened first, so that tuning `algo.lr` keeps Hydra's `algo: ppo`."""
    merged: dict[Any, Any] = {}
    for given in (
        it for layer in layers for k, it in layer.items() if normalize_key(k) == "options"
    ):
        if not isinstance(given, Mapping):
            merged = {}
            continue
        own = {}
        for keys, value in leaves(given, is_leaf=lambda mapping: not mapping):
            if (key := ".".join(map(str, keys)) if keys[1:] else keys[0]) in own:
                raise UserError(f"{where}.options: {key} is set twice. Set it in one place.")
            own[key] = value
        merged |= own
    return merged


def _build(
    role: str,
    layers: Sequence[Block],
    where: str,
    folder: Path = NO_PLAN,
    id: str | None = None,
) -> Any:
    """The component that these blocks describe, each laid over those before it, at key `where`.

    It gets the `id` if it has such a setting.
    """
    merged = reduce(merge, layers[1:], dict(layers[0]))
    settings = {normalize_key(key): value for key, value in merged.items()}
    if "kind" not in settings:
        choices = ", ".join(installed(role))
        raise MissingKeys(f"{where}.kind: this key is required. Choose from: {choices}.")
    kind = "".join(str(settings["kind"]).split())
    import_from(folder)
    try:
        if ":" in kind:
            model = user_classes.checked(load(kind), ROLES[role])
        else:
            model = model_of(role, kind := normalize_key(kind))
    except UserError as error:
        raise UserError(f"{where}.kind: {error}") from None
    # A block that names a kind inherits only that kind's settings. `confounds` judges the rest.
    own = max(index for index, layer in enumerate(layers) if "kind" in keys_of(layer))
    fields = fields_of(model)
    kept = fields.union(*map(keys_of, layers[own:]))
    settings = {key: value for key, value in settings.items() if key in kept}
    if getattr(model, "dotted_options", False) and isinstance(settings.get("options"), Mapping):
        settings["options"] = _dotted_options(layers, where)
    if id and "id" in fields:
        settings["id"] = id
    settings["kind"] = kind
    if ":" in kind or plugins.provider(kind, model):
        return user_classes.build(model, settings, where, folder)
    return located(validate(model, settings, where), folder)
