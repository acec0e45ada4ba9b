"""`rltrials publish`."""

from pathlib import Path
from typing import Annotated

import typer

from rltrials.errors import UserError, warn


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
    rom: Annotated[Path | None, typer.Option(help="The game's ROM, if it has moved.")] = None,
) -> None:
    """Export a run's final policy with its card and evaluation, to a folder or to the Hub."""
    if (out is None) == (hub is None):
        raise UserError("Give either --out FOLDER to export, or --hub USER/NAME to upload.")
    if public and hub is None:
        raise UserError("--public goes only with --hub. Leave it out to export to a folder.")
    from rltrials.export.policy import PolicyExport

    export = PolicyExport(run, merged, rom)
    if out is not None:
        for warning in export.to_folder(out.expanduser()):
            warn(warning)
        print(f"Exported {export.owner} to {out}. Its card is README.md.")
    elif hub is not None:
        from rltrials.export.hub import upload

        print(upload(export, hub, public))
