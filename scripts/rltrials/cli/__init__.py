"""The `rltrials` command. Each command imports what is heavy only when it is called."""

import io
import sys
from typing import Annotated

import typer

import rltrials
from rltrials.cli import analysis, analyze, gameboy, monitoring, publish, runs, studies, verify
from rltrials.cli.options import one_setting_a_flag
from rltrials.errors import exit_on_user_error

app = typer.Typer(
    help="Run pre-registered reinforcement-learning studies.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(studies.new)
app.command(context_settings={"ignore_unknown_options": True})(studies.run)
for command in (
    studies.register,
    studies.amend,
    studies.keep,
    analysis.power,
    runs.estimate,
    runs.status,
    monitoring.watch,
    monitoring.track,
    runs.evaluate,
    runs.fail,
    verify.verify,
    analyze.analyze,
    publish.publish,
    gameboy.play,
    gameboy.inspect,
):
    app.command()(command)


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
