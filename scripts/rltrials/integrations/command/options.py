"""Options as words of a command line, in the syntax of the library that will read them."""

import ast
import csv
import io
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal, NamedTuple

FLAGS = "--{key} {value}"
NEGATED = "--[no-]{key} {value}"
NAMED = {"argparse": FLAGS, "absl": "--{key}={value}", "hydra": "{key}={value}", "tyro": "tyro"}

Syntax = Literal["flags", "tyro", "absl", "hydra", "python"]
_SLOT = re.compile(r"\{key\}|\{value(?:!r)?\}")
_GIN = re.compile(r"^--?gin([_-][\w-]*)?(=|$)|\.gin$")


def known_format(given: str) -> str:
    form = NAMED.get(given.lower(), given)
    slots = [slot.replace("!r", "") for slot in _SLOT.findall(form)]
    if form != "tyro" and (slots != ["{key}", "{value}"] or re.search("[{}]", _SLOT.sub("", form))):
        raise ValueError(
            f"expected one of {', '.join(NAMED)}, or words that hold {{key}} and then {{value}}, "
            f'such as "--gin_bindings={{key}}={{value}}", got {given!r}'
        )
    if "[no-]" in form and OptionFormat.of(form, []).syntax != "flags":
        raise ValueError(f'[no-] is for flags that take no value, as in "{NEGATED}"')
    return "tyro" if form == "tyro" else " ".join(map(_quoted, shlex.split(form)))


def _quoted(word: str) -> str:
    return shlex.quote(word) if re.search(r"""[\s'"\\]""", word) else word


class OptionFormat(NamedTuple):
    template: list[str]
    syntax: Syntax

    @classmethod
    def of(cls, form: str, line: list[str]) -> "OptionFormat":
        """Where a value stands shows how it is read. gin shows itself by its flags or its files."""
        if form == "tyro":
            return cls(NEGATED.split(), "tyro")
        template = shlex.split(form)
        holder = next(word for word in template if "{value" in word)
        if "{value!r}" in holder:
            return cls(template, "python")
        if holder == "{value}":
            is_flag = any(re.match(r"-.*\{key\}", word) for word in template)
            return cls(template, "flags" if is_flag else "absl")
        if re.match(r"-[^=]*\{key\}", holder):
            return cls(template, "absl")
        return cls(template, "python" if any(map(_GIN.search, template + line)) else "hydra")

    @property
    def omits_false(self) -> bool:
        return self.syntax == "flags" and not any("[no-]" in word for word in self.template)

    def words(self, options: Mapping[str, Any]) -> list[str]:
        keys = sorted(options)
        if self.syntax in ("hydra", "python"):  # No flag may stand between Hydra's overrides.
            keys.sort(key=lambda key: key.startswith("-"))
        return [word for key in keys for word in self._option(key, options[key])]

    def _option(self, key: str, value: Any) -> Iterator[str]:
        if key.startswith("-") and self.syntax in ("hydra", "python"):  # Such as --config-name.
            yield from OptionFormat.of(FLAGS, []).words({key: value})
            return
        if value is None and self.syntax in ("flags", "absl"):
            return
        if value is False and self.syntax in ("flags", "tyro"):
            if self.omits_false:
                return
            # tyro negates the last part of a nested key, and argparse the whole.
            key = re.sub(r"^-*(.*\.)?" if self.syntax == "tyro" else "^-*", r"\g<0>no-", key)
        values = self._values(value)
        for word in self.template:
            if word == "{value}":
                yield from values
                continue
            word = word.replace("[no-]", "")
            word = re.sub(r"^-+(?=\{key\})", "", word) if key.startswith("-") else word
            yield _SLOT.sub(lambda slot: key if slot[0] == "{key}" else values[0], word)

    def _values(self, value: Any) -> list[str]:
        items = value if isinstance(value, list) else [value]
        match self.syntax:
            case "hydra":
                return [_hydra(value)]
            case "python":
                return [_python(value)]
            case "absl":
                return [_comma_separated(items) if isinstance(value, list) else plain(value)]
            case "tyro" if not isinstance(value, bool):
                return [str(it) if isinstance(it, bool | None) else plain(it) for it in items]
        return [] if isinstance(value, bool) else list(map(plain, items))


def plain(value: Any) -> str:
    if isinstance(value, float) and value < 0:
        return _decimal(value)  # argparse would take -1e-05 for a flag.
    return str(value).lower() if isinstance(value, bool) else str(value)


def _decimal(number: float) -> str:
    """Without an exponent, with which YAML 1.1 would read text."""
    digits = f"{Decimal(repr(number)):f}"
    return digits if "." in digits else f"{digits}.0"


def _comma_separated(items: list[Any]) -> str:
    csv.writer(line := io.StringIO(), lineterminator="").writerow(map(plain, items))
    return line.getvalue()


def _hydra(value: Any) -> str:
    match value:
        case None:
            return "null"
        case float():
            return _decimal(value)
        case list():
            return f"[{','.join(map(_hydra, value))}]"
        case dict():
            return "{" + ",".join(f"{key}:{_hydra(it)}" for key, it in value.items()) + "}"
        case str() if not _reads_as_text(value):
            # A backslash is special only before a quote, which may be the closing one.
            escaped = re.sub(r"(\\+)(?='|\Z)", r"\1\1", value).replace("'", r"\'")
            return f"'{escaped}'"
    return plain(value)


def _reads_as_text(word: str) -> bool:
    other = r"true|false|null|[-+]?(inf|nan|[\d_]*\.?[\d_]*(e[-+]?[\d_]+)?)"
    return bool(re.fullmatch(r"[\w./:@+-]+", word, re.A)) and not re.fullmatch(other, word, re.I)


def _is_literal(text: str) -> bool:
    """Python's `None` and its tuples, which YAML takes for text."""
    with suppress(SyntaxError, ValueError):
        return text == "None" or (text[:1] == "(" and isinstance(ast.literal_eval(text), tuple))
    return False


def _python(value: Any) -> str:
    match value:
        case list():
            return f"[{', '.join(map(_python, value))}]"
        case dict():
            return "{" + ", ".join(f"{key!r}: {_python(it)}" for key, it in value.items()) + "}"
        case str() if re.fullmatch(r"@[A-Za-z_][\w./]*(\(\))?|%[A-Za-z_][\w./]*", value):
            return value  # One of gin's references or macros.
        case str() if _is_literal(value):
            return value
    return repr(value)
