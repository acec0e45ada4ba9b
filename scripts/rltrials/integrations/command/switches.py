"""`false` leaves a flag out, which turns nothing off if the script has it on by default."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rltrials.errors import Unsound
from rltrials.integrations.command.settings import CommandSettings
from rltrials.integrations.command.sources import script_sources


def check_switches(settings: CommandSettings, folder: Path) -> None:
    """As far as the script's Python files show their defaults."""
    off = {_name(key): key for key, value in settings.options.items() if value is False}
    sources = script_sources(settings, folder) if off else {}
    for file in (name for name in sources if name.endswith(".py")):
        with suppress(SyntaxError, ValueError):  # It may be for another version of Python.
            tree = ast.parse((folder / file).read_bytes())
            for key in filter(None, map(off.get, map(_name, _on_by_default(tree)))):
                raise Unsound(
                    f"learner.options.{key}: `false` only leaves the flag out, and {file} has it "
                    "on by default. Pass what turns it off, such as "
                    f'`no-{key.lstrip("-")}: true` or `{key}: "False"`.'
                )


def _on_by_default(tree: ast.AST) -> Iterator[str]:
    """The options of argparse and click, and the fields of a class, as tyro reads them."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(args=flags, keywords=keywords) if any(
                it.arg == "default" and ast.unparse(it.value) == "True" for it in keywords
            ):
                yield from (str(it.value) for it in flags if isinstance(it, ast.Constant))
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.Constant(value=True)):
                yield name


def _name(flag: str) -> str:
    return flag.partition("/")[0].lstrip("-").replace("-", "_")
