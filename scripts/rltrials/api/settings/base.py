"""The base of every block of settings that a user writes."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from rltrials.api.settings.trees import Keys
from rltrials.errors import UserError, suggest

# What stands under these keys goes to other people's code, to which `M` and `m` are two names.
VERBATIM = ("options", "chat_options", "action")


class Settings(BaseModel):
    """Frozen, typed settings. A field's docstring is its description in the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        validate_default=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> Any:
        """Forgive letter case in keys and choices, and name the key that a typo was meant as."""
        if not isinstance(given, dict):
            return given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        matched = {}
        for key, value in given.items():
            name = normalize_key(key)
            if name not in fields:
                raise ValueError(f"unknown key {key!r}. {suggest(name, fields)}")
            if name in matched:
                raise ValueError(f"the key {name!r} is given twice")
            annotation = fields[name].annotation
            if get_origin(annotation) is Literal and normalize_key(value) in get_args(annotation):
                value = normalize_key(value)
            matched[name] = value
        return matched

    def changed(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def resolved(settings: Settings) -> dict[str, Any]:
    """Every setting as JSON data, the same in every process."""
    dumped = settings.model_dump(mode="json", by_alias=True)
    for name, field in type(settings).model_fields.items():
        if isinstance(getattr(settings, name), Set) and (key := field.alias or name) in dumped:
            dumped[key] = sorted(dumped[key], key=json.dumps)
    return dumped


def at_default(value: Any, keys: Keys = ()) -> Iterator[Keys]:
    """The places in `resolved` of the settings that are at their defaults, at any depth."""
    if isinstance(value, BaseModel):
        changed = value.model_dump(exclude_defaults=True, by_alias=True)
        for name, field in type(value).model_fields.items():
            if (key := field.alias or name) not in changed:
                yield (*keys, key)
            yield from at_default(getattr(value, name), (*keys, key))
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from at_default(inner, (*keys, str(key)))
    elif isinstance(value, list | tuple):
        for index, inner in enumerate(value):
            yield from at_default(inner, (*keys, index))


class MissingKeys(UserError):
    """A block is incomplete, and has no other fault."""


S = TypeVar("S", bound=Settings)


def validate(model: type[S], given: object, where: str = "") -> S:
    """Build settings, or raise a UserError with one line for each fault, under the key `where`."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        faults = error.errors()
        kind = MissingKeys if all(fault["type"] == "missing" for fault in faults) else UserError
        raise kind("\n".join(_describe(fault, where) for fault in faults)) from None


def _describe(fault: Any, where: str) -> str:
    key = ".".join(str(part) for part in (where, *fault["loc"]) if part != "")
    if fault["type"] == "missing":
        text = "this key is required"
    elif fault["type"] == "value_error":
        text = str(fault["ctx"]["error"])
    else:
        text = f"{fault['msg'][0].lower()}{fault['msg'][1:]}, got {fault['input']!r:.80}"
    return f"{key}: {text}" if key else text


def normalize_key(word: object) -> str:
    return str(word).strip().lower()


def normalize_keys(keys: Iterable[object]) -> tuple[str, ...]:
    """Keys that lie each within the last. Those within a `VERBATIM` one keep their case."""
    normal: list[str] = []
    for key in keys:
        is_verbatim = any(outer in VERBATIM for outer in normal)
        normal.append(str(key) if is_verbatim else normalize_key(key))
    return tuple(normal)


def digest(content: object, length: int = 12) -> str:
    """A hash of JSON data that does not depend on key order."""
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def merge(
    base: Mapping[str, Any], overlay: Mapping[str, Any], exact: bool = False
) -> dict[str, Any]:
    """`base` with `overlay` laid over it: mappings merge, and all else is replaced."""
    merged = dict(base)
    spelling = {normalize_key(key): key for key in base if not exact}
    for given, value in overlay.items():
        key = spelling.get(normalize_key(given), given)
        both_mappings = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        below = exact or normalize_key(key) in VERBATIM
        merged[key] = merge(merged[key], value, below) if both_mappings else value
    return merged
