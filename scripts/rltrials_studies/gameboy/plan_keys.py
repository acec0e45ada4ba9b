"""What the Game Boy adds to a plan outside its block. Every plan loads this, so it stays light."""

from pathlib import Path
from typing import Literal

from rltrials.api.settings.base import Settings
from rltrials.api.settings.types import LocalPath

GameEvent = Literal["badge", "flag", "map"]
GAME_EVENTS: dict[GameEvent, str] = {
    "badge": "won {}",
    "flag": "set the flag {}",
    "map": "reached the map {}",
}
"""How an alert words each kind of thing that `live_state` reports as reached."""
DASHBOARD_VARIABLES = ("map", "level", "party_count", "money", "badges", "flags")
"""Shown under a screen until the user picks others, where a game has them."""
FILES_TO_SUPPLY = ("rom",)
"""The keys whose file, without its folder, is named in the command that reproduces a study."""


class GameFiles(Settings):
    rom: LocalPath | None = None
    """The ROM of a game that is not bundled."""
    states: LocalPath = Path("states")
    """The folder of the save states that you played yourself."""
