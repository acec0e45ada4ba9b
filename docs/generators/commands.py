"""The commands and their options, from the Typer application."""

from collections.abc import Iterator
from typing import Any

import typer

from generators.markdown import bullets, code, series
from rltrials.cli import app


def page() -> Iterator[str]:
    yield "# Command line"
    yield (
        "Defaults stand in parentheses. An argument that several commands share is described "
        "under the first of them."
    )
    described: set[tuple[str, str, str]] = set()
    group = typer.main.get_command(app)
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        rows = [(_name(it), _default(it), it.help) for it in command.params]
        yield f"## {name}"
        yield command.help
        if new := [row for row in rows if row not in described]:
            yield bullets((name + default, meaning) for name, default, meaning in new)
        if shared := [row[0] for row in rows if row in described]:
            yield f"It {'also ' if new else ''}takes {series(shared)}."
        described.update(new)


def _name(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return code(parameter.metavar or parameter.name.upper())
    return code("/".join([*parameter.opts, *parameter.secondary_opts]))


def _default(parameter: Any) -> str:
    if parameter.required:
        return " (required)" if parameter.param_type_name == "option" else ""
    if isinstance(parameter.show_default, str):
        return f" ({parameter.show_default})"
    if parameter.default is None or isinstance(parameter.default, bool):
        return ""
    return f" ({code(parameter.default)})"
