"""Read YAML as people write it, and refuse what is ambiguous or endless."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from rltrials.api.settings.base import VERBATIM, S, normalize_key, validate
from rltrials.api.settings.types import THOUSANDS, PointedFloat, thousands_fault
from rltrials.errors import UserError, abridged
from rltrials.storage.secrets import without_secrets

MAX_CHARACTERS = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 100_000
_TAB_INDENTED = re.compile(r" *\t[ \t]*\S")


class _Loader(yaml.SafeLoader):
    """YAML 1.2's plain values: `1e-4` is a number, `010` is ten, and `no` and `1:30` are text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's own class attribute)

    def peek(self, index: int = 0) -> str:
        """No-break spaces and tabs separate as spaces do. How far a tab indents is ambiguous."""
        character = super().peek(index)
        if character == "\t" and _TAB_INDENTED.match(self.buffer, self.pointer - self.column):
            return character
        return " " if character in "\t\xa0" else character

    def prefix(self, length: int = 1) -> str:
        """White space at the end of a line cannot be seen, so it must not change a run's hash."""
        ends_line = self.buffer.startswith(("\n", "\0"), self.pointer + length)
        return super().prefix(length).rstrip() if ends_line else super().prefix(length)

    def construct_scalar(self, node: Any) -> Any:
        """Only in quotes do a tab between words and a no-break space differ from a space."""
        text = super().construct_scalar(node)
        if node.style in ("'", '"'):
            return text
        return re.sub(r"(?<=\S)[ \t]*\t", " ", text.replace("\xa0", " "))


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?\d[\d_]{0,30}|0x[\dA-Fa-f_]{1,30}|0b[01_]{1,64}",
    "float": r"[-+]?(\d[\d_]*\.\d*|\.\d+)([eE][-+]?\d+)?|[-+]?\d+[eE][-+]?\d{1,3}",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def _integer(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> int:
    digits = node.value.replace("_", "")
    return int(digits, 0 if digits[:2] in ("0x", "0b") else 10)


def _float(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> float:
    number = loader.construct_yaml_float(node)
    return PointedFloat(number) if THOUSANDS.fullmatch(node.value) else number


_Loader.add_constructor("tag:yaml.org,2002:int", _integer)
_Loader.add_constructor("tag:yaml.org,2002:float", _float)


def read_settings(model: type[S], source: Path | Mapping[str, Any]) -> S:
    """Settings of this class from a YAML file or a mapping, read as strictly as a plan.

    A fault raises a UserError that names its key or its line.
    """
    return validate(model, read_yaml(source) if isinstance(source, Path) else source)


def read_yaml(path: Path, unique_keys: bool = True) -> dict[str, Any]:
    """The mapping in a YAML file. Every fault is a UserError that names the file and line."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8. Save it with the encoding UTF-8.") from None
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{path} is over the limit of {MAX_CHARACTERS >> 10} KiB for a YAML file.")
    return parse_yaml(text, str(path), unique_keys)


def require_plain_yaml(path: Path) -> None:
    """For a file that Snakemake reads too, on every node, and with no patience for odd spaces."""
    read_yaml(path)
    text = path.read_text(encoding="utf-8-sig")
    try:
        yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError:
        with suppress(ValueError):
            json.loads(text)
            return
        odd = [n for n, line in enumerate(text.split("\n"), 1) if re.search(r"[\t\xa0]", line)]
        raise UserError(
            f"{path}, line {abridged([*map(str, odd)], 5, ', ')}: Snakemake cannot read a no-break "
            "space or a tab here. Type an ordinary space in its place."
        ) from None


def parse_yaml(text: str, source: str, unique_keys: bool = True) -> dict[str, Any]:
    try:
        _check_size(text)
        loader = _Loader(text)
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise UserError(f"{source}, line 1: expected lines of the form `key: value`.")
        if unique_keys:
            _check_keys(root)
            _check_names(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        raise UserError(_describe(source, text, error)) from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{source} is not valid YAML: {error}") from None


def split_setting(entry: str) -> tuple[str, str]:
    """The key and the value of one `--config KEY=VALUE`."""
    key, equals, value = entry.partition("=")
    if not equals:
        raise UserError(
            f"--config {without_secrets(entry)}: expected KEY=VALUE. Put targets before --config."
        )
    if "." in key:
        outer, *inner = key.split(".")
        value = without_secrets(value, key)
        nested = "".join(f"{{{part}: " for part in inner) + value + "}" * len(inner)
        raise UserError(f"--config {key}={value}: write a nested key as '{outer}={nested}'.")
    if THOUSANDS.fullmatch(value):  # Snakemake would hand it on as a plain number.
        raise UserError(f"--config {key}: {thousands_fault(value)}.")
    return key, value


def retyped(value: Any) -> Any:
    """Nested values as a file would give them: Snakemake's `--config` makes them all text."""
    if isinstance(value, dict):
        return {key: retyped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [retyped(item) for item in value]
    if not isinstance(value, str) or value in ("", "<<"):
        return value
    loader = _Loader("")
    tag = loader.resolve(yaml.ScalarNode, value, (True, False))
    return loader.construct_object(yaml.ScalarNode(tag, value))


def _check_size(text: str) -> None:
    """Count values as if aliases were expanded, without expanding them."""
    values = 0
    sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # An alias inside its own anchor never ends.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if values > MAX_VALUES:
            raise _fault(event, f"over the limit of {MAX_VALUES:,} values, with aliases expanded")
        if len(open_nodes) > MAX_DEPTH:
            raise _fault(event, f"nested deeper than the limit of {MAX_DEPTH} levels")


def _check_keys(node: yaml.Node, exact: bool = False) -> None:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(item, exact)
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            name = str(key.value) if exact else normalize_key(key.value)
            if name in lines:
                raise _fault(key, f"the key {key.value!r} is already set on line {lines[name]}")
            if name.isdigit() and value.value == "":  # `{rate: 0,25}` reads as a key `25`.
                raise _fault(key, f"stray {name}; write decimals with a point, not a comma")
            lines[name] = key.start_mark.line + 1
            _check_keys(value, exact or name in VERBATIM)


def _check_names(root: yaml.MappingNode) -> None:
    """A name that reads as a number must not come out spelt another way, as `1e-3` would."""

    def entries(node: yaml.Node) -> list[tuple[yaml.Node, yaml.Node]]:
        return node.value if isinstance(node, yaml.MappingNode) else []

    names = []
    for key, block in entries(root):
        if (section := normalize_key(key.value)) == "study":
            names.append(block)
        elif section in ("arms", "factors", "suite"):
            names += [name for name, _ in entries(block)]
        if section == "factors":
            names += [name for _, levels in entries(block) for name, _ in entries(levels)]
    for name in names:
        number = isinstance(name, yaml.ScalarNode) and name.tag.endswith((":int", ":float"))
        if number and (read := str(_Loader("").construct_object(name))) != name.value:
            raise _fault(
                name,
                f"the name {name.value} would be read as the number {read}. Put it in quotes, "
                f"or write {read} to keep the runs that a study has under that name",
            )


def _fault(place: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)


def _describe(source: str, text: str, error: yaml.MarkedYAMLError) -> str:
    lines = text.split("\n")
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    problem = error.problem or ""
    if "'\\t'" in problem:
        problem = "indent with spaces, not tabs"
    elif problem.startswith("mapping values"):
        problem = "unexpected ':'. Quote text that holds a colon, and start a title line with #"
    elif error.context_mark and error.context_mark.line != index:
        problem += f" ({error.context} from line {error.context_mark.line + 1})"
    shown = without_secrets(re.sub(r"://\S+", "://...", lines[index].strip()))
    return f"{source}, line {index + 1}: {problem}.\n    {shown[:100]}"
