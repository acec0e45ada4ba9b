"""Lets pickle find classes at the paths that they had in a release, and with their attributes.

A user's trainer may have pickled all that the public interface gave it, and loads that with its
own `pickle.loads`. Such a file cannot be rewritten, so the old paths are served while it is loaded.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.metadata import entry_points
from pkgutil import resolve_name
from types import ModuleType
from typing import Any
from unittest.mock import patch

from rltrials.api.settings.base import Settings
from rltrials.integrations.control.shards import ShardWorker
from rltrials.integrations.ppo import checkpoints
from rltrials.migration.actor_critics import or_released

State = dict[str, Any]
Moves = dict[str, str | Callable[[State], State]]
"""By its old path, where a package, a module or a `module:Name` is now. The longest match counts.

Under a class's path of today, a function gives its attributes from those in an old pickle. Other
packages add their own tables as entry points of the group `rltrials.moved`.
"""


def _exported_policy(state: State) -> State:
    record = resolve_name("rltrials.export.load_policy:ExportRecord")
    return state | {"_run": record.model_validate(state["_run"])}


MOVED: Moves = {
    # Format 2
    "rltrials.api.seeds": "rltrials.api.environment",
    "rltrials.api.trainer_state": "rltrials.integrations.dataset.rewards",
    "rltrials.environments": "rltrials.integrations",
    "rltrials.figures": "rltrials.api.figures",
    "rltrials.learners": "rltrials.integrations",
    "rltrials.learners.on_policy": "rltrials.integrations.ppo",
    "rltrials.learners.on_policy.vec_normalize": "rltrials.integrations.ppo.normalization",
    "rltrials.settings": "rltrials.api.settings",
    # Format 1
    "rltrials.environments.baselines": "rltrials.api.baselines",
    "rltrials.environments.gymnasium.parts": "rltrials.integrations.gymnasium.settings",
    "rltrials.environments.gymnasium.settings:Gymnasium": "rltrials.integrations.gymnasium.factory",
    "rltrials.environments.openenv.settings:OpenEnv": "rltrials.integrations.openenv.factory",
    "rltrials.environments.reported": "rltrials.integrations.reported_metrics",
    "rltrials.environments.seeds": "rltrials",
    "rltrials.environments.text": "rltrials.api.text",
    "rltrials.environments.text_environment": "rltrials",
    "rltrials.evaluation.exported": "rltrials.export.load_policy",
    "rltrials.export.load_policy:ExportedPolicy": _exported_policy,
    "rltrials.learners.grpo.settings": "rltrials.integrations.llm.grpo.factory",
    "rltrials.learners.ppo.settings": "rltrials.integrations.ppo.factory",
    "rltrials.plan.components": "rltrials",
    "rltrials.plan.figures": "rltrials",
}


@contextmanager
def old_classes() -> Iterator[None]:
    """Within this block, a pickle of an earlier release loads. Afterwards no trace is left."""
    if any(isinstance(finder, _OldPaths) for finder in sys.meta_path):
        yield
        return
    moves = dict(MOVED)
    for entry in entry_points(group="rltrials.moved"):
        moves |= entry.load()
    with ExitStack() as undo:
        finder = _OldPaths(moves, undo)
        undo.enter_context(patch.object(Settings, "__setstate__", _with_defaults, create=True))
        undo.enter_context(patch.object(ShardWorker, "context", f"{__name__}:old_classes"))
        undo.enter_context(patch.object(checkpoints, "loads", or_released(checkpoints.loads)))
        sys.meta_path.append(finder)  # Last, so it is asked only for modules that are gone.
        undo.callback(sys.meta_path.remove, finder)
        for path, target in moves.items():
            module, _, name = path.partition(":")
            if name and module in sys.modules and isinstance(target, str):
                found = finder.find(module, name)
                undo.enter_context(patch.object(sys.modules[module], name, found, create=True))
        yield


class _OldPaths(Loader):
    """Stands in for each module that is gone, and imports today's once a name is asked for."""

    def __init__(self, moves: Moves, undo: ExitStack) -> None:
        self._paths = {old: new for old, new in moves.items() if isinstance(new, str)}
        self._upgrades = {path: it for path, it in moves.items() if not isinstance(it, str)}
        self._undo = undo

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        for old in (path.partition(":")[0] for path in self._paths):
            if f"{old}.".startswith(f"{name}.") or name.startswith(f"{old}."):
                return ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(self.find, module.__name__)
        self._undo.callback(_forget, module.__name__)

    def find(self, module: str, name: str) -> Any:
        path = f"{module}:{name}"
        starts = [old for old in self._paths if f"{path}.".startswith((f"{old}.", f"{old}:"))]
        if not starts or name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        old = max(starts, key=len)
        new, _, renamed = (self._paths[old] + path.removeprefix(old)).partition(":")
        try:
            found = getattr(import_module(new), renamed or name)
        except ModuleNotFoundError as error:  # Libraries probe every module for a name.
            raise AttributeError(f"{path} cannot be loaded: {error}") from error
        self._upgrade(found)
        return found

    def _upgrade(self, found: Any) -> None:
        for kind in getattr(found, "__mro__", ()):
            if upgrade := self._upgrades.pop(f"{kind.__module__}:{kind.__qualname__}", None):

                def set_state(it: object, state: State, upgrade: Any = upgrade) -> None:
                    vars(it).update(upgrade(state))

                self._undo.enter_context(patch.object(kind, "__setstate__", set_state, create=True))


def _forget(name: str) -> None:
    package, _, leaf = name.rpartition(".")
    sys.modules.pop(name, None)
    with suppress(KeyError):
        del vars(sys.modules[package])[leaf]


def _with_defaults(settings: Settings, state: State) -> None:
    """A setting that is newer than the pickle takes its default."""
    super(Settings, settings).__setstate__(state)
    for name, field in type(settings).model_fields.items():
        if name not in vars(settings) and not field.is_required():
            vars(settings)[name] = field.get_default(call_default_factory=True)
