"""PyBoy with no window, no sound and no files of its own."""

import io
import warnings
import weakref
from contextlib import redirect_stdout

import numpy as np
from numpy.typing import NDArray

from rltrials import UserError

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "Using SDL2 binaries")
    import sdl2
    from pyboy import PyBoy
    from pyboy.utils import STATE_VERSION, PyBoyException

__all__ = ["STATE_VERSION", "Emulator", "sdl2"]

CONTROLLER = 0x147  # In the ROM's header.
WITH_CLOCK = (0x0F, 0x10)


class Emulator:
    window = "null"

    def __init__(self, rom: bytes, frames_per_press: int, frames_held: int, draw: bool) -> None:
        self.frames_per_press = frames_per_press
        self.frames_held = frames_held
        self.draw = draw
        try:
            with redirect_stdout(io.StringIO()):  # PyBoy prints its INFO lines at every log level.
                self.pyboy = PyBoy(
                    io.BytesIO(rom),
                    window=self.window,
                    sound_emulated=False,
                    no_input=True,
                    log_level="ERROR",
                )
        except PyBoyException as error:
            raise UserError(f"PyBoy cannot run this ROM: {error}") from None
        if rom[CONTROLLER] in WITH_CLOCK:  # Or else a load would add the real time that passed.
            self.pyboy.rtc_lock_experimental(True)
        self.pyboy.set_emulation_speed(0)
        self.memory = self.pyboy.memory
        # Saving would write the battery save to a file. PyBoy must be stopped before Python exits.
        self.close = weakref.finalize(self, self.pyboy.stop, save=False)

    def press(self, button: str) -> None:
        """Play one action in a single call, which draws only its last frame, if any."""
        self.pyboy.button(button, self.frames_held)
        self.pyboy.tick(self.frames_per_press, self.draw, False)

    def wait(self, frames: int) -> None:
        if frames:
            self.pyboy.tick(frames, self.draw, False)

    def let_go(self) -> None:
        """Release the buttons that a loaded state holds down."""
        for button in ("a", "b", "start", "select", "right", "left", "up", "down"):
            self.pyboy.button_release(button)

    def screen(self) -> NDArray[np.uint8]:
        """A (144, 160, 3) view of the last frame drawn, which the next one overwrites."""
        return self.pyboy.screen.ndarray[:, :, :3]

    def picture(self) -> NDArray[np.uint8]:
        """A copy of the screen. If this emulator draws nothing, the game goes on for two frames."""
        if not self.draw:
            self.pyboy.tick(2, True, False)
        return np.array(self.screen())

    def save(self) -> bytes:
        file = io.BytesIO()
        self.pyboy.save_state(file)
        return file.getvalue()

    def load(self, state: bytes) -> None:
        # PyBoy's queue of input outlives a load, so let any press in it run out first.
        self.pyboy.tick(self.frames_held + 1, False, False)
        self.pyboy.load_state(io.BytesIO(state))

    def accepts(self, state: bytes) -> bool:
        """Load a state of unknown origin. If it does not fit, this emulator is left unusable."""
        file = io.BytesIO(state)
        try:
            self.pyboy.load_state(file)
        except (PyBoyException, ArithmeticError, IndexError, ValueError):
            return False
        return not file.read(1)
