"""`rltrials publish`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from rltrials.api import plugins
from rltrials.errors import UserError, warn


def _with_file_options(command: Any) -> Callable[..., None]:
    """Spell out `**files` for Typer: an option for each file that a package adds to plans."""
    *parameters, _ = inspect.signature(command).parameters.values()
    for key in plugins.files_to_supply():
        if key not in command.__annotations__:
            about = f"{plugins.plan_keys()[key].description or ''} Give it if it has moved."
            option = Annotated[Path | None, typer.Option(help=about.strip())]
            by_name = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(key, by_name, default=None, annotation=option))
    command.__signature__ = inspect.Signature(parameters)
    return command


@_with_file_options
def publish(
    run: Annotated[
        Path,
        typer.Argument(metavar="RUN", help="A run's folder: results/STUDY/runs/ARM/SEED-HASH."),
    ],
    out: Annotated[Path | None, typer.Option(help="Export into this folder.")] = None,
    hub: Annotated[
        str | None, typer.Option(metavar="USER/NAME", help="Upload to the Hugging Face Hub.")
    ] = None,
    public: Annotated[
        bool, typer.Option("--public", help="With --hub: let everyone see it.")
    ] = False,
    merged: Annotated[
        bool, typer.Option("--merged", help="Fold the adapter into its base model.")
    ] = False,
    **files: Path | None,
) -> None:
    """Export a run's final policy with its card and evaluation, to a folder or to the Hub."""
    if (out is None) == (hub is None):
        raise UserError("Give either --out FOLDER to export, or --hub USER/NAME to upload.")
    if public and hub is None:
        raise UserError("--public goes only with --hub. Leave it out to export to a folder.")
    from rltrials.export.policy import PolicyExport

    export = PolicyExport(run, merged, **{key: path for key, path in files.items() if path})
    if out is not None:
        for warning in export.to_folder(out.expanduser()):
            warn(warning)
        print(f"Exported {export.owner} to {out}. Its card is README.md.")
    elif hub is not None:
        from rltrials.export.hub import upload

        print(upload(export, hub, public))
