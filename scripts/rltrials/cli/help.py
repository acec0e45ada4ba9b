"""The layout of `--help`.

It is plain text, since Typer's tables give each flag a type, and cut off long names.
"""

from itertools import groupby
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup


class Command(TyperCommand):
    """Shows each argument as its `metavar` spells it, with no type and no further brackets."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (param for param in self.params if isinstance(param, TyperArgument))
        return [*(str(argument.metavar) for argument in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for param in self.get_params(ctx):
            if isinstance(param, TyperArgument):
                sections["Arguments"].append((str(param.metavar), param.help or ""))
            elif record := param.get_help_record(ctx):
                sections["Options"].append((record[0].replace(" range>", ">"), record[1]))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


class CommandsByJob(TyperGroup):
    """Lists the commands under their `rich_help_panel`, each with its first sentence."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        width = max(map(len, commands))
        for job, names in groupby(commands, lambda name: commands[name].rich_help_panel):
            rows = [(name.ljust(width), commands[name].get_short_help_str(200)) for name in names]
            with formatter.section(job):
                formatter.write_dl(rows)
