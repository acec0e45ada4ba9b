"""Make a save state by playing button scripts, from power-on or from a user's own state."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from PIL import Image

from rltrials import UserError
from rltrials_studies.gameboy.emulator import Emulator
from rltrials_studies.gameboy.ram import Values, holds, mismatches
from rltrials_studies.gameboy.savefiles import load_file
from rltrials_studies.gameboy.spec import Stage, State, load_spec
from rltrials_studies.gameboy.user_states import UserState

# Fixed, so that arms with other timings still start from the very same state.
FRAMES_PER_PRESS = 24
FRAMES_HELD = 8


class ScriptError(UserError):
    """The game did not do what a script expects."""


def adopt(own: UserState, rom: bytes) -> bytes:
    """A user's state, checked, in today's format, with no button down and in our palette."""
    spec = load_spec(own.game)
    with closing(Emulator(rom, FRAMES_PER_PRESS, FRAMES_HELD, draw=True)) as emulator:
        load_file(emulator, own.path)
        if faults := mismatches(spec.states[own.name].checks, spec.reader()(emulator.memory)):
            raise UserError(
                f"{own.path} fails the checks of {own.name!r} ({faults}). "
                f"Play on from it with `{own.command} --from {own.path}`."
            )
        emulator.let_go()
        emulator.wait(2)
        return emulator.save()


def play_to(game: str, rom: bytes, last: str, states: Path, screenshot: Path) -> bytes:
    """The save state named `last`. A failure leaves a picture of the screen at `screenshot`."""
    spec = load_spec(game)
    read, route = spec.reader(), spec.route(last)
    screenshot.unlink(missing_ok=True)
    with closing(Emulator(rom, FRAMES_PER_PRESS, FRAMES_HELD, draw=True)) as emulator:
        if own := UserState.behind(game, last, states):
            emulator.load(adopt(own, rom))
            route = route[route.index(own.name) + 1 :]
        for name in route:
            try:
                for button in buttons(spec.states[name], lambda: read(emulator.memory)):
                    if button == "wait":
                        emulator.wait(FRAMES_PER_PRESS)
                    else:
                        emulator.press(button)
            except ScriptError as error:
                screenshot.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(emulator.screen()).save(screenshot, "PNG")
                raise UserError(
                    f"Could not make the state {name!r} of {spec.title}: {error}. "
                    f"Play it with `{UserState(game, name, states).command}`, or fix its script "
                    "(a registered plan then needs `rltrials amend`). "
                    f"The screen at that moment is in {screenshot}."
                ) from None
        return emulator.save()


def buttons(state: State, look: Callable[[], Values]) -> Iterator[str]:
    """The presses of a state's script, each chosen by a `look` at the game after the last."""
    for stage in state.script:
        yield from _stage_buttons(stage, state, look)
    if faults := mismatches(state.checks, look()):
        raise ScriptError(f"its checks fail ({faults})")


def _stage_buttons(stage: Stage, state: State, look: Callable[[], Values]) -> Iterator[str]:
    own = itertools.cycle(stage.press)
    for presses in itertools.count():
        values = look()
        reflex = next((each for each in state.reflexes if holds(each.when, values)), None)
        if reflex is None and holds(stage.until, values):
            return
        if presses == stage.limit:
            why = mismatches(stage.until, values) or "a reflex still applies"
            raise ScriptError(f"stage {stage.name!r} is not done after {presses} presses ({why})")
        yield reflex.press if reflex else next(own)
        yield from ["wait"] * (0 if reflex else math.ceil(stage.pause / FRAMES_PER_PRESS))
