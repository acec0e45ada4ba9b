"""Where a user's own save states lie, and which of them a state is made from."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rltrials import UserError
from rltrials_studies.gameboy.spec import load_spec, locate


def states_folder(game: str, states: Path) -> Path:
    return states / locate(game).stem


@dataclass(frozen=True)
class UserState:
    """The user's file for one of a spec's states, whether or not it is there."""

    game: str
    name: str
    states: Path

    @property
    def stands_in(self) -> bool:
        """Whether it takes the place of a script."""
        return bool(load_spec(self.game).states[self.name].script)

    @property
    def path(self) -> Path:
        ending = ".stand-in.state" if self.stands_in else ".state"
        return states_folder(self.game, self.states) / f"{self.name}{ending}"

    @property
    def command(self) -> str:
        """The command that makes it."""
        words = ["rltrials", "play", self.game, "--save", self.name]
        words += ["--stand-in"] if self.stands_in else []
        words += ["--states", str(self.states)] if self.states != Path("states") else []
        return shlex.join(words)

    @classmethod
    def behind(cls, game: str, last: str, states: Path) -> Self | None:
        """The file from which scripts lead to `last`, or None if they lead from power-on."""
        for name in reversed(load_spec(game).route(last)):
            own = cls(game, name, states)
            if own.path.exists():
                return own
            if not own.stands_in:
                raise UserError(
                    f"The state {name!r} has no script, and {own.path} is missing. Play it with "
                    f"`{own.command}` (and `--rom PATH`), or copy a PyBoy save state there."
                )
            if (plain := own.path.with_name(f"{name}.state")).exists():
                raise UserError(
                    f"The state {name!r} comes from a script, so {plain} would be ignored. "
                    f"Remove it, or rename it to {own.path.name} to use it in the script's place."
                )
        return None
