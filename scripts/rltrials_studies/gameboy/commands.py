"""`rltrials inspect` and `rltrials play`."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from rltrials import UserError

GAME = "A bundled game (lantern, pokemon_red), or the path of a YAML spec."


def inspect(
    game: Annotated[str, typer.Argument(metavar="GAME", help=GAME)],
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A PyBoy save state, or 8 KiB of work RAM.")
    ],
    versus: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Also list the bytes that change from each file to the next. Repeatable.",
        ),
    ] = None,
) -> None:
    """Decode a save state or a dump of work RAM, with no ROM."""
    from rltrials_studies.gameboy.inspection import changes, describe
    from rltrials_studies.gameboy.spec import load_spec

    content = {"format": 1, **describe(load_spec(game), file)}
    if versus:
        content["changed"] = changes([file, *versus])
    # A list of numbers stays on one line, so that grep finds it with its address.
    text = json.dumps(content, indent=1)
    print(re.sub(r"\[\n[\d,\s]+\]", lambda found: json.dumps(json.loads(found[0])), text))


def play(
    game: Annotated[
        str | None, typer.Argument(metavar="[GAME]", help=f"{GAME} Optional with --policy.")
    ] = None,
    rom: Annotated[Path | None, typer.Option(help="Default: the ROM beside the spec.")] = None,
    save: Annotated[
        str | None, typer.Option(metavar="STATE", help="The state of the spec that Z is to save.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="STATE|FILE|power-on",
            help="Default: the state that --save comes after, or else power-on.",
        ),
    ] = None,
    states: Annotated[
        Path | None, typer.Option(help="The folder of your states. Default: states.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a state that passes its checks.")
    ] = False,
    stand_in: Annotated[
        bool, typer.Option("--stand-in", help="Have studies use the save in place of a script.")
    ] = False,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="Watch the newest checkpoint in this run's folder."),
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="With --policy: stop after this many.")
    ] = None,
    speed: Annotated[float, typer.Option(help="Times the console's speed.")] = 1,
) -> None:
    """Play a game in a window, or watch a run's policy play it."""
    if not speed >= 0.1:
        raise UserError(f"--speed must be at least 0.1, got {speed}.")
    rom = rom and rom.expanduser()
    if policy:
        if save or start or states or overwrite or stand_in:
            raise UserError(
                "--policy only watches: drop --save, --from, --states, --overwrite and --stand-in."
            )
        _watch(policy.expanduser(), game, rom, speed, episodes)
        return
    if game is None:
        raise UserError("Name a game, as in `rltrials play lantern`, or a run with --policy.")
    if episodes:
        raise UserError("--episodes goes with --policy RUN.")
    if (overwrite or stand_in) and not save:
        raise UserError("--overwrite and --stand-in go with --save STATE.")

    from rltrials_studies.gameboy.manual_play import ManualPlay
    from rltrials_studies.gameboy.spec import read_rom

    manual = ManualPlay(
        game, read_rom(game, rom, "--rom PATH"), (states or Path("states")).expanduser()
    )
    if save:
        manual.aim_at(save, stand_in, overwrite)
    manual.play(start, speed)


def _watch(
    folder: Path, game: str | None, rom: Path | None, speed: float, episodes: int | None
) -> None:
    from rltrials import load_run
    from rltrials_studies.gameboy.factory import GameBoy
    from rltrials_studies.gameboy.spec import load_spec
    from rltrials_studies.gameboy.window import play_policy

    run = load_run(folder, rom=rom) if rom else load_run(folder)
    environment = run.environment
    if not isinstance(environment, GameBoy):
        raise UserError(f"{folder} is a run on {environment.kind}, not on a Game Boy game.")
    if game is not None and load_spec(game).meaning() != environment.spec.meaning():
        raise UserError(f"{folder} is a run on {environment.game}, not on {game}.")
    play_policy(run, speed, episodes)
