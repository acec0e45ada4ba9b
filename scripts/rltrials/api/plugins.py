"""What installed packages add to rltrials, found by their entry points.

A kind or a command is imported only when it is named, so a broken one harms no other.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any, get_args

from pydantic import create_model

from rltrials.api.settings.base import S, Settings, normalize_key
from rltrials.errors import UserError, explain, warn

GROUPS = ("environments", "learners", "commands", "plugins")
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Plugin:
    """What a package adds besides kinds and commands.

    Every command and job imports it, so keep it in a module that imports nothing heavy.
    """

    keys: type[Settings] = Settings
    """Top-level keys of a plan, each with a default, which become attributes of `Site`. They enter
    no hash, so they may say where a file lies, but never what a study is."""
    events: Mapping[str, str] = field(default_factory=dict)
    """For each kind of thing that a `LiveState` has `reached`, an alert's words: `found {}`."""
    starters: Mapping[str, Path] = field(default_factory=dict)
    """Plans for `rltrials new --from`, by name. With a `plan.yaml` go the `.py` and `.jsonl` files
    beside it, and with any other file a folder beside it that has the starter's name."""
    libraries: tuple[str, ...] = ()
    """Distributions that it computes with. Their versions count in every run that imports them."""


@cache
def _installed() -> Any:
    return metadata.entry_points()


@cache
def entries(group: str) -> tuple[EntryPoint, ...]:
    """Those of the group `rltrials.GROUP`: first our own, and then the others by package."""
    found = _installed().select(group=f"rltrials.{group}")
    return tuple(sorted(found, key=lambda entry: (not is_own(entry), package_of(entry))))


def package_of(entry: EntryPoint) -> str:
    assert entry.dist is not None
    return _metadata(entry.dist)[0]


@cache
def _metadata(package: metadata.Distribution) -> tuple[str, str]:
    """Each access would parse the file again, and with it the package's whole README."""
    return package.name, package.version


def is_own(entry: EntryPoint) -> bool:
    """Whether it comes with rltrials, so that its code is ours to version."""
    return package_of(entry) == "rltrials"


def names(group: str) -> list[str]:
    return list(dict.fromkeys(normalize_key(entry.name) for entry in entries(group)))


def named(group: str, name: str) -> list[EntryPoint]:
    return [entry for entry in entries(group) if normalize_key(entry.name) == name]


def load(entry: EntryPoint) -> Any:
    try:
        return entry.load()
    except (Exception, SystemExit) as error:  # noqa: BLE001 (anything at all may be raised there)
        raise UserError(
            f"The package {package_of(entry)} offers {entry.name!r}, but {entry.value} cannot be "
            f"imported ({explain(error)}). Repair or uninstall that package."
        ) from None


def provider(kind: str, model: type) -> EntryPoint | None:
    """The entry by which another package than ours offers this class as this kind."""
    for entry in (*named("environments", kind), *named("learners", kind)):
        if not is_own(entry) and entry.module in sys.modules and entry.load() is model:
            return entry
    return None


def providers() -> dict[str, metadata.Distribution]:
    """By top-level module, the distributions that have entry points for rltrials."""
    return {
        entry.module.partition(".")[0]: entry.dist
        for group in GROUPS
        for entry in entries(group)
        if entry.dist
    }


def release(module: str) -> dict[str, str]:
    """The version of the other package that holds a module, which also stands for its data."""
    package = providers().get(module.partition(".")[0])
    if package is None or is_bundled(module):
        return {}
    name, version = _metadata(package)
    return {f"package {name}": version}


@cache
def bundled_packages() -> tuple[str, ...]:
    """The top-level modules that are installed with rltrials, and so are no user's code."""
    own = (top for top, package in providers().items() if _metadata(package)[0] == "rltrials")
    return tuple(dict.fromkeys(["rltrials", *own]))


def is_bundled(module: str) -> bool:
    return module.partition(".")[0] in bundled_packages()


def is_bundled_file(path: Path) -> bool:
    return any(path.is_relative_to(_PACKAGE.with_name(top)) for top in bundled_packages())


@cache
def plugins() -> dict[str, Plugin]:
    """By package. One that is broken, or that clashes, is left out."""
    found: dict[str, Plugin] = {}
    for entry in entries("plugins"):
        try:
            found[package_of(entry)] = _checked(entry, found)
        except UserError as error:
            _leave_out(str(error))
    return found


def _leave_out(why: str) -> None:
    warn(f"{why} Until then, its plan keys, alerts and starters are left out.")


def _checked(entry: EntryPoint, earlier: Mapping[str, Plugin]) -> Plugin:
    plugin, package = load(entry), package_of(entry)
    if not (isinstance(plugin, Plugin) and Settings in getattr(plugin.keys, "__mro__", ())):
        fault = "is not an rltrials.Plugin whose `keys` are rltrials.Settings"
    elif required := [key for key, it in plugin.keys.model_fields.items() if it.is_required()]:
        fault = f"has no default for the key {required[0]!r}, which every plan would then need"
    elif package in earlier:
        fault = "is its second Plugin"
    else:
        fault = ""
        for other, theirs in earlier.items():
            for name in sorted(_claims(plugin) & _claims(theirs)):
                fault = f"adds {name}, as the package {other} does"
    if fault:
        raise UserError(f"{entry.value} of the package {package} {fault}. Repair or uninstall it.")
    return plugin


def _claims(plugin: Plugin) -> set[str]:
    return {
        *(f"the key {name!r}" for name in plugin.keys.model_fields),
        *(f"the event {name!r}" for name in plugin.events),
        *(f"the starter {name!r}" for name in plugin.starters),
    }


def with_plan_keys(plan: type[S]) -> type[S]:
    """A decorator that gives the plan's model the keys that packages add."""
    for package, plugin in list(plugins().items()):
        if taken := plugin.keys.model_fields.keys() & {*plan.model_fields, *dir(plan)}:
            del plugins()[package]
            _leave_out(
                f"The package {package} adds the key {min(taken)!r}, a name that rltrials uses. "
                "Repair or uninstall it."
            )
    added = [plugin.keys for plugin in plugins().values() if plugin.keys.model_fields]
    bases: Any = (*added, plan)
    return create_model(
        plan.__name__, __base__=bases, __doc__=plan.__doc__, __module__=plan.__module__
    )


def plan_keys() -> dict[str, Any]:
    """The pydantic field of each key that is added to a plan."""
    return {key: it for one in plugins().values() for key, it in one.keys.model_fields.items()}


def files_to_supply() -> list[str]:
    """The added keys that name a file and have no default, so that each machine gives its own."""
    return [
        key for key, it in plan_keys().items() if it.default is None and _is_path(it.annotation)
    ]


def _is_path(annotation: Any) -> bool:
    return annotation is Path or any(map(_is_path, get_args(annotation)))


def events() -> dict[str, str]:
    return {name: words for one in plugins().values() for name, words in one.events.items()}


def starters() -> dict[str, Path]:
    return {name: plan for one in plugins().values() for name, plan in one.starters.items()}
