"""The layout of `--help`.

It is plain text, since Typer's tables give each flag a type, and cut off long names.
"""

from importlib.metadata import EntryPoint
from itertools import groupby
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from rltrials.api import plugins
from rltrials.errors import UserError, warn


class PlainCommand(TyperCommand):
    """Shows each argument as its `metavar` spells it, with no type and no further brackets."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (param for param in self.params if isinstance(param, TyperArgument))
        return [*(_shown(argument) for argument in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for param in self.get_params(ctx):
            if isinstance(param, TyperArgument):
                sections["Arguments"].append((_shown(param), param.help or ""))
            elif record := param.get_help_record(ctx):
                sections["Options"].append((record[0].replace(" range>", ">"), record[1]))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _shown(argument: TyperArgument) -> str:
    return argument.metavar or str(argument.name).upper()


class CommandsByJob(TyperGroup):
    """Lists the commands under their `rich_help_panel`, each with its first sentence.

    One that a package offers is imported only to be run or listed, and never replaces ours.
    """

    def get_command(self, ctx: Any, name: str) -> Any:
        offers = plugins.named("commands", name) if name not in self.commands else []
        if len(offers) > 1:
            makers = " and ".join(map(plugins.package_of, offers))
            raise UserError(f"The packages {makers} each offer the command {name}. Uninstall one.")
        return _added(offers[0]) if offers else self.commands.get(name)

    def list_commands(self, ctx: Any) -> list[str]:
        return list(dict.fromkeys([*self.commands, *plugins.names("commands")]))

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands = {}
        for name in self.list_commands(ctx):
            try:
                commands[name] = self.get_command(ctx, name)
            except UserError as error:
                warn(str(error))
        for entry in plugins.entries("commands"):
            if entry.name in self.commands:
                package = plugins.package_of(entry)
                warn(f"The command {entry.name} of {package} is hidden by that of rltrials.")
        width = max(map(len, commands))
        for job, names in groupby(commands, lambda name: commands[name].rich_help_panel):
            rows = [(name.ljust(width), commands[name].get_short_help_str(200)) for name in names]
            with formatter.section(job):
                formatter.write_dl(rows)


def _added(entry: EntryPoint) -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    panel = f"From {entry.module.partition('.')[0]}"
    app.command(entry.name, cls=PlainCommand, rich_help_panel=panel)(plugins.load(entry))
    try:
        return typer.main.get_command(app)
    except (RuntimeError, TypeError, AttributeError, AssertionError) as error:
        raise UserError(
            f"{entry.value} of the package {plugins.package_of(entry)} is not a function that "
            f"Typer can run ({error}). Repair or uninstall that package."
        ) from None
