"""The commands and their options, from the Typer application."""

from collections.abc import Iterator
from typing import Any

import typer

from generators.markdown import bullets, code
from rltrials.cli import app


def page() -> Iterator[str]:
    yield "# Command line"
    yield (
        "`rltrials COMMAND --help` prints the same descriptions. An argument that several "
        "commands share is described under the first of them."
    )
    described: set[tuple[str, str]] = set()
    group = typer.main.get_command(app)
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        rows = [(code(_name(parameter)), _meaning(parameter)) for parameter in command.params]
        yield f"## {name}"
        yield command.help
        if new := [row for row in rows if row not in described]:
            yield bullets(new)
        if shared := [row[0] for row in rows if row in described]:
            yield f"It {'also ' if new else ''}takes {', '.join(shared)}."
        described.update(new)


def _name(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    return "/".join([*parameter.opts, *parameter.secondary_opts])


def _meaning(parameter: Any) -> str:
    return parameter.help and f"{parameter.help} {_default(parameter)}"


def _default(parameter: Any) -> str:
    if parameter.required:
        return "Required." if parameter.param_type_name == "option" else ""
    if isinstance(parameter.show_default, str):
        return f"Default: {parameter.show_default}."
    if parameter.default is None or isinstance(parameter.default, bool):
        return ""
    return f"Default: {code(parameter.default)}."
