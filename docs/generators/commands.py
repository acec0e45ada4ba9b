"""The commands and their options, from the Typer application."""

from collections.abc import Iterator
from typing import Any

import typer

from generators.markdown import code, table
from rltrials.cli import app


def page() -> Iterator[str]:
    yield "# Command line"
    yield (
        "`rltrials COMMAND --help` prints the same descriptions. Write a nested setting as "
        "`--config 'learner={gamma: 0.5}'`."
    )
    for name, command in typer.main.get_command(app).commands.items():
        yield f"## rltrials {name}"
        yield command.help
        yield table(("Argument", "Default", "Meaning"), map(_row, command.params))


def _row(parameter: Any) -> tuple[str, str, str]:
    if parameter.param_type_name == "argument":
        name = parameter.metavar or parameter.name.upper()
    else:
        name = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return code(name.replace("|", "or")), _default(parameter), parameter.help or ""


def _default(parameter: Any) -> str:
    if parameter.required:
        return "required"
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    if parameter.default is True:
        return code(parameter.opts[0])
    return "" if parameter.default is None or parameter.default is False else code(parameter.default)
