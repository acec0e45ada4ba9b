"""The `kind` that a plan names, and the class that it stands for."""

import pkgutil
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from rltrials.api.component import Component
from rltrials.api.environment import Environment
from rltrials.api.learner import Learner
from rltrials.api.settings.base import MissingKeys, merge, normalize_key, validate
from rltrials.api.user_code import NO_PLAN, import_from, located
from rltrials.errors import UserError, suggest
from rltrials.integrations.environments import ENVIRONMENTS
from rltrials.integrations.learners import LEARNERS
from rltrials.plan import user_classes
from rltrials.plan.model import Plan

Block = Mapping[str, Any]


def build_environment(block: Block, overrides: Block, where: str) -> Environment:
    return _build(ENVIRONMENTS, [block, overrides], where)


def build_learner(block: Block, overrides: Block, where: str) -> Learner:
    return _build(LEARNERS, [block, overrides], where)


def environment_of(
    plan: Plan, arm: str | None, task: str | None, changes: Block | None = None, where: str = ""
) -> Environment:
    """That of an arm, or of the baselines if `arm` is None, with any further changes."""
    layers = [*(layer.environment for layer in plan.layers(arm, task)), changes or {}]
    described = task and plan.suite[task].environment
    has_id = any(
        "id" in keys_of(layer) for layer in [*layers, plan.environment if described else {}]
    )
    where = where or f"arms.{arm}." * bool(arm) + "environment"
    return _build(
        ENVIRONMENTS,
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
    return _build(LEARNERS, layers, where, plan.plan_folder)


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


def _build(
    kinds: Mapping[str, str],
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
        raise MissingKeys(f"{where}.kind: this key is required. Choose from: {', '.join(kinds)}.")
    kind = "".join(str(settings["kind"]).split())
    import_from(folder)
    if ":" in kind:
        model = user_classes.load_class(
            kind, Learner if kinds is LEARNERS else Environment, f"{where}.kind"
        )
    elif (kind := normalize_key(kind)) in kinds:
        model = pkgutil.resolve_name(kinds[kind])
    else:
        advice = "Name a class of your own as `module:Class`."
        raise UserError(f"{where}.kind: unknown kind {kind!r}. {suggest(kind, kinds)} {advice}")
    # A block that names a kind inherits only that kind's settings. `confounds` judges the rest.
    own = max(index for index, layer in enumerate(layers) if "kind" in keys_of(layer))
    fields = fields_of(model)
    kept = fields.union(*map(keys_of, layers[own:]))
    settings = {key: value for key, value in settings.items() if key in kept}
    if id and "id" in fields:
        settings["id"] = id
    settings["kind"] = kind
    if ":" in kind:
        return user_classes.build(model, settings, where, folder)
    return located(validate(model, settings, where), folder)
