"""The recipe of a save state that episodes start from."""

import hashlib
import shlex
import sys
from functools import cache
from pathlib import Path
from typing import ClassVar

from rltrials import Recipe, Site, UserError
from rltrials_studies.files import file_sha256, write_bytes
from rltrials_studies.gameboy.settings import GameSettings
from rltrials_studies.gameboy.spec import read_rom
from rltrials_studies.gameboy.user_states import UserState

# A copy of the user's file. No state can have this name.
ORIGINAL = "as-given.state"


class SaveState(GameSettings, Recipe):
    """A user's own file enters no hash, so `check` holds a study to the one that it began with."""

    name: ClassVar[str] = "save-state"

    state: str

    def sources(self) -> dict[str, str]:
        """Only the states on its route, so that one more state in a spec redoes nothing."""
        spec = self.spec
        route = {name: spec.states[name] for name in spec.route(self.state)}
        needed = spec.model_copy(update={"states": route})
        return {"game": needed.meaning(without=["symbolic", "done"])}

    def path(self, site: Site) -> Path:
        return site.folder(self) / f"{self.state}.state"

    def check(self, site: Site) -> None:
        rom = read_rom(self.game, site.rom)
        if own := UserState.behind(self.game, self.state, site.states):
            from rltrials_studies.gameboy.button_scripts import adopt

            adopt(own, rom)
            if own.stands_in:
                print(f"Note: {own.path} stands in for the script of {own.name}.", file=sys.stderr)
        if (made := site.made(self)) is not None:
            self._require_same(made, _origin(rom, own), own, site)

    def warn_if_replaced(self, site: Site) -> None:
        """`check` comes only before jobs, and a finished study has none."""
        made = site.made(self) or {}
        if name := made.get("played") or made.get("stand_in"):
            path = UserState(self.game, name, site.states).path
            if path.exists() and file_sha256(path) not in made.values():
                _say_once(f"Warning: {path} has changed since this study's runs started from it.")

    def _require_same(
        self, made: dict[str, str], now: dict[str, str], own: UserState | None, site: Site
    ) -> None:
        if made["rom_sha1"] != now["rom_sha1"]:
            cause = f"the ROM with SHA-1 {made['rom_sha1']}, not {now['rom_sha1']}"
            fix = "name that ROM"
        elif now == {key: value for key, value in made.items() if key != "state_sha256"}:
            return
        elif name := made.get("played") or made.get("stand_in"):
            then = UserState(self.game, name, site.states).path
            cause = f"another file than today's {own.path if own else 'script'}"
            fix = f"run `{shlex.join(['cp', str(site.folder(self) / ORIGINAL), str(then)])}`"
            if own and own.name != name:
                fix += f" and remove {own.path}"
        else:
            assert own is not None
            cause, fix = f"its script, not from {own.path}", "remove that file"
        raise UserError(
            f"This study's state {self.state!r} was made from {cause}, and its runs must all "
            f"start alike. To go on, {fix}. To start afresh, give `--config results=DIR` or "
            f"delete {site.inputs.parent}."
        )

    def build(self, site: Site) -> dict[str, str]:
        from rltrials_studies.gameboy.button_scripts import play_to

        rom = read_rom(self.game, site.rom)
        # Beside the folder, which is removed when its job fails.
        screenshot = site.inputs / f"{self.key}-failed.png"
        state = play_to(self.game, rom, self.state, site.states, screenshot)
        write_bytes(self.path(site), state)
        if own := UserState.behind(self.game, self.state, site.states):
            (site.folder(self) / ORIGINAL).write_bytes(own.path.read_bytes())
        return {**_origin(rom, own), "state_sha256": hashlib.sha256(state).hexdigest()}


@cache
def _say_once(line: str) -> None:
    print(line, file=sys.stderr)


def _origin(rom: bytes, own: UserState | None) -> dict[str, str]:
    """What a state is made from, for the ledger."""
    origin = {"rom_sha1": hashlib.sha1(rom).hexdigest()}
    if own:
        role = "stand_in" if own.stands_in else "played"
        origin |= {role: own.name, f"{role}_sha256": file_sha256(own.path)}
    return origin
