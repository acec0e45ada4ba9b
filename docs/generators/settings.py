"""The keys of a plan and of a game spec, from their pydantic models."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from generators.markdown import code, table
from rltrials.plan import kinds
from rltrials.plan.model import SITE_KEYS, Plan
from rltrials_studies.gameboy.spec import Spec

HEADER = ("Key", "Default", "Meaning")
OUTSIDE_THE_PROTOCOL = (*SITE_KEYS, "exploratory")
FIRST_KINDS = ("gymnasium", "dataset", "external", "gameboy", "sb3", "command", "ppo", "grpo")
FEWEST_SHARED = 4


class Row(NamedTuple):
    key: str
    default: str
    meaning: str


def plan_page() -> Iterator[str]:
    yield "# Plan keys"
    yield (
        "This page lists every key of a [plan](../concepts.md#plans). `NAME` stands for a name of "
        "your choice, and `[]` for an item of a list. `plan.schema.json` gives the same "
        "descriptions to an editor."
    )
    rows = list(_rows(Plan, {}))
    outside = [row for row in rows if re.findall(r"\w+", row.key)[0] in OUTSIDE_THE_PROTOCOL]
    yield "## The protocol"
    yield "A registration freezes these keys, apart from the wording of `question`."
    yield table(HEADER, (row for row in rows if row not in outside))
    yield "## Where it runs"
    yield "These keys enter no hash and no registration, so you can change them at any time."
    yield table(HEADER, outside)
    for role in kinds.ROLES:
        yield from _kinds(role)


def game_spec_page() -> Iterator[str]:
    yield "# Game spec keys"
    yield (
        "This page lists every key of the YAML file that describes "
        "[a Game Boy game](../guides/own-game.md). The keys `when`, `until` and `checks` each take "
        "a condition, which maps variables or flags to what they should be: `3`, `true`, `[1, 2]` "
        "or `{min: 1, max: 5}`. All of them must match."
    )
    yield table(HEADER, _rows(Spec, {}))


def _kinds(role: str) -> Iterator[str]:
    """A section for each kind. Rows that an earlier kind has too are only named."""
    shown: dict[str, list[Row]] = {}
    installed = kinds.installed(role)
    for kind in dict.fromkeys([*filter(installed.__contains__, FIRST_KINDS), *installed]):
        model = kinds.model_of(role, kind)
        rows = list(_rows(model, {}))
        yield f"## {role.title()} `{kind}`"
        yield model.__doc__.splitlines()[0]
        other = max(shown, key=lambda name: len({*shown[name]} & {*rows}), default=None)
        shared = [row for row in rows if row in shown.get(other, ())]
        if len(shared) >= FEWEST_SHARED:
            link, keys = f"[`{other}`](#{role}-{other})", {row.key for row in rows}
            lacks = [row.key for row in shown[other] if row.key not in keys]
            if len(lacks) < len(shared):
                but = f" except {', '.join(lacks)}" if lacks else ""
                yield f"It has the settings of {link}{but}, and the following."
            else:
                yield f"It shares these settings with {link}: {', '.join(r.key for r in shared)}."
            rows = [row for row in rows if row not in shared]
        shown[kind] = rows
        if rows:
            yield table(HEADER, rows)


def _rows(model: type[BaseModel], places: dict[type, str], prefix: str = "") -> Iterator[Row]:
    """A block of settings is spelt out where it first stands, which `places` remembers."""
    for name, field in model.model_fields.items():
        key, blocks = prefix + (field.alias or name), list(_within(field.annotation, _is_block))
        inner = key + _items(field.annotation)
        same = [f" `{inner}` has the keys of `{places[it]}`." for it in blocks if it in places]
        if name != "kind" and (field.description or same or not blocks):
            yield Row(code(key), _default(field), (_meaning(field) + "".join(same)).strip())
        for block in blocks:
            if block not in places:
                places[block] = inner
                yield from _rows(block, places, f"{inner}.")


def _items(annotation: Any) -> str:
    """What follows a key in the path to its blocks, such as `.NAME.NAME` for a dict of dicts."""
    for part in get_args(annotation):
        if any(_within(part, _is_block)):
            step = {dict: ".NAME", tuple: "[]", list: "[]"}.get(get_origin(annotation), "")
            return step + _items(part)
    return ""


def _is_block(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _within(annotation: Any, wanted: Callable[[Any], bool]) -> Iterator[Any]:
    if wanted(annotation):
        yield annotation
    for part in get_args(annotation):
        yield from _within(part, wanted)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value in (None, "", (), [], {}) or isinstance(value, BaseModel):
        return ""
    return code(json.dumps(value, default=str).replace('"', ""))


def _meaning(field: FieldInfo) -> str:
    text = field.description or ""
    literals = _within(field.annotation, lambda part: getattr(part, "__name__", "") == "Literal")
    choices = [code(choice) for literal in literals for choice in get_args(literal)]
    if not all(choice in text + _default(field) for choice in choices):
        text += f" One of {', '.join(choices)}."
    return text
