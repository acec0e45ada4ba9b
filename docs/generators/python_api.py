"""The public Python names and their members, from the source and its docstrings."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from types import ModuleType
from typing import Any

import rltrials
from generators.markdown import bullets, code, series
from rltrials import drawing
from rltrials.api.component import Component, Hashed
from rltrials.export.load_policy import ExportedPolicy
from rltrials.export.results import RunPolicy
from rltrials.jobs.saved_run import SavedRun

CLASSES = (
    *("analyze", "run", "Results", "load"),
    *("Environment", "Metric", "Baseline", "TextEnvironment", "TextEnv", "Prompt", "Answer"),
    *("Learner", "Trainer", "TrainingContext", "Batching", "BatchMember", "BatchTrainer"),
    *("Policy", "Site", "CurveFigure", "MetricsFigure"),
)
"""Those that are read in this order. The other names follow by the alphabet."""
RETURNED = {"load": (RunPolicy,), "load_policy": (ExportedPolicy,), "load_run": (SavedRun,)}
PRIVATE = {
    "Settings": "model_config changed",
    "Hashed": "identity",
    "Located": "plan_folder",
    "Component": "identity",
    "Recipe": "identity",
    "PretrainedModel": "name local sources check build commit",
    "RulePolicy": "begin act",
    "EpisodeFigure": "notes",
    "TrainingContext": "log_live_state accepts_checkpoint poll_stop",
    "Metric": "scored",
    "Figure": "survivors_only notes",
    "CurveFigure": "category inputs draw notes",
    "MetricsFigure": "inputs draw notes",
}
"""By class, the members that have no underscore and that a release may still change."""
NOT_PUBLIC = "This is not public."
"""A member's docstring can say so too."""
TYPES = {
    "Count": "A whole number from 1 up.",
    "Natural": "A whole number from 0 up.",
    "NonNegative": "A number from 0 up.",
    "Share": "A number from 0 to 1.",
    "LocalPath": "A path, in which variables such as `$SCRATCH` are expanded.",
}
"""The types of settings, which cannot hold a docstring."""


def page() -> Iterator[str]:
    yield "# Python API"
    yield (
        "Only these names and members are public. They are imported from `rltrials` itself, apart "
        "from those of [`rltrials.drawing`](#drawing)."
    )
    names = [name for name in dict.fromkeys([*CLASSES, *rltrials.__all__]) if name not in TYPES]
    yield from _module(rltrials, names, "##")
    yield "## Shared members"
    yield from _class(Component)
    yield "## Types of settings"
    yield "Unlike `int` and `float`, these read `10k`, `2M` and `1e-4` as a plan's own keys do."
    yield bullets((code(name), meaning) for name, meaning in TYPES.items())
    yield "## Drawing"
    yield "These serve for a figure in the standard ones' style."
    yield from _module(drawing, drawing.__all__, "###")


def _module(module: ModuleType, names: list[str], heading: str) -> Iterator[str]:
    """A function that one sentence describes gets no section of its own."""
    helpers = []
    for name in names:
        public = getattr(module, name)
        if inspect.isfunction(public) and "\n" not in inspect.getdoc(public):
            helpers.append((code(_signature(_syntax(public))), inspect.getdoc(public)))
        else:
            yield f"{heading} {name}"
            yield from _public(public)
    yield f"{heading} Helpers"
    yield bullets(helpers)


def _public(public: Any) -> Iterator[str]:
    if inspect.isclass(public):
        yield from _class(public)
        return
    yield code(_signature(_syntax(public)))
    yield inspect.getdoc(public)
    for returned in RETURNED.get(public.__name__, ()):
        yield f"### {returned.__name__}"
        yield from _class(returned)


def _class(cls: type) -> Iterator[str]:
    yield ast.get_docstring(_syntax(cls))
    members, inherited = {}, {}
    for base in cls.__mro__:
        if base.__name__ in (*rltrials.__all__, *drawing.__all__) and base is not cls:
            yield f"It inherits from [`{base.__name__}`](#{base.__name__.lower()})."
            inherited = dict(_members(base))
            break
        if base is Component and base is not cls:
            yield "It also has [the shared members](#shared-members)."
            break
        if base.__module__.startswith("rltrials."):
            members |= {name: row for name, row in _members(base) if name not in members}
    shared = dict(_members(Hashed)) if cls is not Component else {}
    yield bullets(
        row for row in members.values() if row not in [*inherited.values(), *shared.values()]
    )
    if also := [code(name) for name, row in members.items() if row == shared.get(name)]:
        yield f"It also has the [shared members](#shared-members) {series(also)}."


def _members(cls: type) -> Iterator[tuple[str, tuple[str, str]]]:
    private = PRIVATE.get(cls.__name__, "").split()
    for node, following in pairwise([*_syntax(cls).body, None]):
        match node:
            case ast.FunctionDef(name=name):
                label, text = _signature(node), inspect.getdoc(getattr(cls, name))
                if name in getattr(cls, "__abstractmethods__", ()):
                    text = f"**Required.** {text}"
            case ast.AnnAssign(target=ast.Name(id=name), value=value):
                plain = value and not isinstance(value, ast.Call)
                label = f"{name}={ast.unparse(value)}" if plain else name
                text = following.value.value if isinstance(following, ast.Expr) else ""
            case _:
                continue
        if name not in private and not name.startswith("_") and NOT_PUBLIC not in (text or ""):
            yield name, (code(label), text or "")


def _signature(function: ast.FunctionDef) -> str:
    if any(ast.unparse(decorator).endswith("property") for decorator in function.decorator_list):
        return function.name
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    parameters = (
        ast.unparse(function.args).removeprefix("self").removeprefix("cls").removeprefix(", ")
    )
    return f"{function.name}({parameters})"


def _syntax(definition: object) -> ast.ClassDef | ast.FunctionDef:
    return ast.parse(inspect.getsource(definition)).body[0]
