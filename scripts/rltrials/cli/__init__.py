"""The `rltrials` command. Each command imports what it needs only when it is called."""

import sys

import typer

from rltrials.errors import UserError

app = typer.Typer(
    help="Run a pre-registered reinforcement-learning study.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    from rltrials.cli import analysis

    for command in (analysis.analyze, analysis.power):
        app.command()(command)
    try:
        app()
    except UserError as error:
        sys.exit(f"Error: {error}")
