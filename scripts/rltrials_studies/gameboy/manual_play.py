"""A user plays in a window, and saves states that are held to the spec's checks."""

import itertools
from contextlib import closing, suppress
from os.path import lexists
from pathlib import Path

from rltrials import UserError, suggest
from rltrials_studies.files import write_bytes
from rltrials_studies.gameboy.button_scripts import adopt, play_to
from rltrials_studies.gameboy.ram import holds, mismatches
from rltrials_studies.gameboy.savefiles import load_file
from rltrials_studies.gameboy.spec import load_spec
from rltrials_studies.gameboy.user_states import UserState, states_folder
from rltrials_studies.gameboy.window import KEYS, Window, WindowClosed

POWER_ON = "power-on"


class ManualPlay:
    """No save is lost: each is kept in `saves/`. One that passes also becomes the goal's file."""

    def __init__(self, game: str, rom: bytes, states: Path) -> None:
        self._game, self._rom, self._states = game, rom, states
        self._spec = load_spec(game)
        self._saves = states_folder(game, states) / "saves"
        self._goal: UserState | None = None
        self._reached = False

    def aim_at(self, name: str, stand_in: bool, overwrite: bool) -> None:
        """Name the state to be made. Refuses before any time is spent playing."""
        spec = self._spec
        if name not in spec.states:
            raise UserError(
                f"--save: {spec.title} has no state {name!r}. {suggest(name, spec.states)}"
            )
        goal = self._goal = UserState(self._game, name, self._states)
        if goal.stands_in and not stand_in:
            raise UserError(
                f"The state {name!r} comes from a script. To have every study start from your "
                "save in its place, add --stand-in."
            )
        if stand_in and not goal.stands_in:
            raise UserError(f"The state {name!r} has no script to stand in for. Drop --stand-in.")
        if not overwrite:
            try:
                adopt(goal, self._rom)
            except UserError:
                return  # A file that is missing or fails its checks may be replaced.
            raise UserError(f"{goal.path} passes its checks. To replace it, add --overwrite.")

    def play(self, start: str | None, speed: float) -> None:
        """Play until the window is closed, by default from the state that the goal comes after."""
        if start is None and self._goal:
            start = self._spec.states[self._goal.name].after
        with closing(Window(self._rom, speed)) as window:
            self._begin(window, start or POWER_ON)
            latest = window.save()
            print(KEYS, flush=True)
            with suppress(WindowClosed, KeyboardInterrupt):
                while True:
                    command = window.frame(buttons=True)
                    if command == "save":
                        latest = window.save()
                        print(self._keep(latest, window), flush=True)
                    elif command == "load":
                        window.load(latest)
                        window.let_go()
            last = self._store(window.save())
        print(f"To go on from where you stopped, give `--from {last}`.")
        if self._goal and not self._reached:
            raise UserError(f"No save passed the checks, so {self._goal.path} was not written.")

    def _begin(self, window: Window, start: str) -> None:
        if start == POWER_ON:
            return
        if start in self._spec.states:
            picture = self._unused(f"{start}-failed-", ".png")
            window.load(play_to(self._game, self._rom, start, self._states, picture))
        elif Path(start).expanduser().exists():
            load_file(window, Path(start).expanduser())
            window.let_go()
        else:
            raise UserError(
                f"--from: {start!r} is neither a file nor a state of {self._spec.title}. "
                + suggest(start, [POWER_ON, *self._spec.states])
            )

    def _keep(self, state: bytes, window: Window) -> str:
        """Store a save, and say what became of it."""
        spec, goal = self._spec, self._goal
        values = spec.reader()(window.memory)
        kept = self._store(state)
        if goal is None:
            passed = [name for name, each in spec.states.items() if holds(each.checks, values)]
            return f"Saved {kept}. It passes the checks of {', '.join(passed) or 'no state'}."
        if faults := mismatches(spec.states[goal.name].checks, values):
            return f"Kept {kept}, which is not {goal.name}: {faults}."
        note = ""
        if goal.path.exists() and not self._reached:
            note = f" The file that was there is now {goal.path.rename(self._unused())}."
        self._reached = True
        write_bytes(goal.path, state)
        return f"Saved {goal.path}: its checks pass.{note}"

    def _store(self, state: bytes) -> Path:
        write_bytes(path := self._unused(), state)
        return path

    def _unused(self, prefix: str = "", suffix: str = ".state") -> Path:
        paths = (self._saves / f"{prefix}{number}{suffix}" for number in itertools.count(1))
        return next(path for path in paths if not lexists(path))
