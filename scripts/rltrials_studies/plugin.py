"""What the studies add besides kinds and commands. Every job imports this, so it stays light."""

from pathlib import Path

from rltrials import LocalPath, Plugin, Settings, snakefile

# The plans lie with the workflow, in a checkout and in the wheel alike.
_PLANS = Path(snakefile()).parent


class GameFiles(Settings):
    rom: LocalPath | None = None
    """The ROM of a game that is not bundled."""
    states: LocalPath = Path("states")
    """The folder of the save states that you played yourself."""


PLUGIN = Plugin(
    keys=GameFiles,
    events={"badge": "won {}", "flag": "set the flag {}", "map": "reached the map {}"},
    starters={
        "game": _PLANS / "examples/game/plan.yaml",
        "lantern": _PLANS / "config.yaml",
        **{plan.stem: plan for plan in sorted(_PLANS.glob("studies/*.yaml"))},
    },
    libraries=("pyboy",),
)
