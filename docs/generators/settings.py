"""The keys of a plan and of a game spec, from their pydantic models."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from generators.markdown import bullet, code, series
from rltrials.plan import kinds
from rltrials.plan.model import SITE_KEYS, Plan
from rltrials_studies.gameboy.ram import Expected
from rltrials_studies.gameboy.spec import Spec

OUTSIDE_THE_PROTOCOL = (*SITE_KEYS, "exploratory")
FIRST_KINDS = (
    *("gymnasium", "dataset", "external", "openenv", "gameboy"),
    *("sb3", "command", "ppo", "recurrent_ppo", "a2c", "pretrained", "grpo", "trl", "llm_command"),
)
FEWEST_SHARED = 3
NOTATION = (
    "Defaults stand in parentheses, before any other choices. `NAME` stands for a name of your "
    "choice, and `[]` for an item of a list."
)


@dataclass(frozen=True)
class Key:
    name: str
    """With what leads to its block, as in `arms.NAME`."""
    meaning: str
    block: type[BaseModel] | None = None
    default: str = ""


@dataclass
class Page:
    """Describes a key where it first stands, and points there from any block that shares it."""

    shown: dict[str, list[Key]] = field(default_factory=dict)
    anchor: str = ""
    """Of the section that is being written."""

    def section(self, keys: list[Key]) -> Iterator[str]:
        """The plain keys, and then each block under a heading."""
        yield self.listed((key for key in keys if not key.block), "")
        for key in keys:
            if key.block:
                self.anchor = re.sub(r"\W", "", key.name.lower())
                yield f"### {code(key.name)}"
                yield from self.block(key.block, key.meaning, key.name, f"{key.name}.")

    def block(self, model: type[BaseModel], meaning: str, name: str, path: str) -> Iterator[str]:
        """Its sentences, and the list of its new keys. Either may be empty."""
        keys = new = _keys(model)
        sources = []
        while other := self._closest(new):
            names = {key.name for key in keys}
            shared = [code(key.name) for key in new if key in self.shown[other]]
            lacks = [code(key.name) for key in self.shown[other] if key.name not in names]
            if len(lacks) >= len(shared):
                sources.append(f"{series(shared)} as in {other}")
            else:
                sources.append(
                    f"the keys of {other}" + (f" except {series(lacks)}" if lacks else "")
                )
            new = [key for key in new if key not in self.shown[other]]
        self.shown[f"[{code(name)}](#{self.anchor})"] = keys
        below = ["the keys below"] if new else []
        has = f"It has {', and '.join(below + sources)}." if sources else ""
        yield f"{meaning} {has}".strip()
        yield self.listed(new, path)

    def listed(self, keys: Iterable[Key], path: str) -> str:
        lines = []
        for key in keys:
            label, meaning, inner = f"{code(key.name)} {key.default}".strip(), key.meaning, ""
            if key.block:
                whole = path + key.name
                meaning, inner = self.block(key.block, meaning, whole, f"{whole}.")
            lines.append(bullet(label, meaning) if meaning or not inner else f"- {label}")
            lines += (f"    {line}" for line in inner.splitlines())
        return "\n".join(lines)

    def _closest(self, keys: list[Key]) -> str | None:
        """The earlier block with the most of these keys, less those that it has besides."""
        fits = {
            title: shared - (len(others) - shared)
            for title, others in self.shown.items()
            if (shared := len({*keys} & {*others})) >= FEWEST_SHARED
        }
        return max(fits, key=fits.__getitem__, default=None)


def plan_page() -> Iterator[str]:
    page, keys = Page(), _keys(Plan)
    outside = [key for key in keys if key.name.split(".")[0] in OUTSIDE_THE_PROTOCOL]
    yield "# Plan keys"
    yield f"This page lists every key of a [plan](../concepts.md#plans). {NOTATION}"
    yield "## The protocol"
    yield "A registration freezes these keys, apart from the wording of `question`."
    yield from page.section([key for key in keys if key not in outside])
    yield "## Where it runs"
    yield "These keys enter no hash and no registration, so you can change them at any time."
    yield from page.section(outside)
    for role in kinds.ROLES:
        installed = kinds.installed(role)
        for kind in dict.fromkeys([*filter(installed.__contains__, FIRST_KINDS), *installed]):
            model, page.anchor = kinds.model_of(role, kind), f"{role}-{kind}"
            yield f"## {role.title()} `{kind}`"
            yield from page.block(model, model.__doc__.splitlines()[0], kind, "")


def game_spec_page() -> Iterator[str]:
    yield "# Game spec keys"
    yield (
        "This page lists every key of the YAML file that describes "
        f"[a Game Boy game](../guides/own-game.md). {NOTATION}"
    )
    yield Page().listed(_keys(Spec), "")
    yield "## Conditions"
    yield (
        "`when`, `until`, `checks` and each item of `done` map variables or flags to what all of "
        "them must be: `3`, `true`, `[1, 2]`, or a mapping with these keys."
    )
    yield Page().listed(_keys(Expected), "")


def _keys(model: type[BaseModel]) -> list[Key]:
    keys = []
    for name, info in model.model_fields.items():
        if name != "kind":
            (block,) = {*_within(info.annotation, _is_block)} or {None}
            name = (info.alias or name) + _items(info.annotation)
            keys.append(Key(name, info.description or "", block, _values(info)))
    return keys


def _items(annotation: Any) -> str:
    """What follows a key in the path to its block, such as `.NAME.NAME` for a dict of dicts."""
    for part in get_args(annotation):
        if any(_within(part, _is_block)):
            step = {dict: ".NAME", tuple: "[]", list: "[]"}.get(get_origin(annotation), "")
            return step + _items(part)
    return ""


def _is_block(annotation: Any) -> bool:
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return is_model and annotation is not Expected  # Conditions have a section of their own.


def _within(annotation: Any, wanted: Callable[[Any], bool]) -> Iterator[Any]:
    if wanted(annotation):
        yield annotation
    for part in get_args(annotation):
        yield from _within(part, wanted)


def _values(info: FieldInfo) -> str:
    """Its default, and its other choices unless the description names them all."""
    value = None if info.is_required() else info.get_default(call_default_factory=True)
    absent = value in (None, "", (), [], {}) or isinstance(value, BaseModel)
    default = "" if absent else code(json.dumps(value, default=str).replace('"', ""))
    literals = _within(info.annotation, lambda part: getattr(part, "__name__", "") == "Literal")
    others = [code(choice) for it in literals for choice in get_args(it) if code(choice) != default]
    parts = ["required" if info.is_required() else default]
    if not all(choice in (info.description or "") for choice in others):
        if default and isinstance(value, str):
            return f"({series([default, *others], 'or')})"
        parts.append(f"one of {series(others, 'or')}")
    return f"({'; '.join(filter(None, parts))})" if any(parts) else ""
