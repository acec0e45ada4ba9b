"""The `rltrials` command. Each command imports what is heavy only when it is called."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import rltrials
from rltrials.cli import analyze, merge, new, power, publish, register, run, verify, watch
from rltrials.cli.help import CommandsByJob, PlainCommand
from rltrials.cli.options import one_setting_a_flag
from rltrials.errors import exit_on_user_error

COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Plan a study": [new.new, power.power, run.prepare, run.estimate, register.register],
    "Run and follow it": [
        run.run,
        watch.status,
        watch.watch,
        watch.track,
        run.evaluate,
        merge.merge,
    ],
    "Record a change": [register.amend, register.keep, register.fail],
    "Analyse and share results": [analyze.analyze, verify.verify, publish.publish],
}

app = typer.Typer(
    cls=CommandsByJob,
    help="Run pre-registered reinforcement-learning studies.",
    epilog="Begin with `rltrials new NAME`. `rltrials COMMAND --help` explains a command.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for job, commands in COMMANDS.items():
    for command in commands:
        settings = {"ignore_unknown_options": command is run.run}  # Those are Snakemake's.
        app.command(cls=PlainCommand, rich_help_panel=job, context_settings=settings)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"rltrials {rltrials.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may have letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    with exit_on_user_error():
        app(one_setting_a_flag(sys.argv[1:]))
