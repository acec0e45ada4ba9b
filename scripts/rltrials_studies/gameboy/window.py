"""An emulator in a window: PyBoy draws it, and the keys and the pace are handled here."""

import os
import time

from rltrials import UserError
from rltrials_studies.gameboy.emulator import Emulator, sdl2
from rltrials_studies.gameboy.env import FRAMES_PER_SECOND

# PyBoy's own layout. Its handler is off, as it would save beside the ROM and change the palette.
BUTTONS = {
    sdl2.SDLK_UP: "up",
    sdl2.SDLK_DOWN: "down",
    sdl2.SDLK_LEFT: "left",
    sdl2.SDLK_RIGHT: "right",
    sdl2.SDLK_a: "a",
    sdl2.SDLK_s: "b",
    sdl2.SDLK_RETURN: "start",
    sdl2.SDLK_BACKSPACE: "select",
}
COMMANDS = {sdl2.SDLK_z: "save", sdl2.SDLK_x: "load"}
KEYS = (
    "Arrows move, A is A, S is B, Enter is START and Backspace is SELECT.\n"
    "Z saves, X goes back to the last save, Space hurries while held, and Esc quits."
)


class WindowClosed(Exception):
    """The user closed the window."""


class Window(Emulator):
    window = "SDL2"

    def __init__(self, rom: bytes, speed: float, frames: int = 1, frames_held: int = 0) -> None:
        _open_display()
        super().__init__(rom, frames, frames_held, draw=True)
        self._period = 1 / (FRAMES_PER_SECOND * speed)
        self._due = time.monotonic()
        self._hurried = False

    def frame(self, buttons: bool) -> str | None:
        """Show one frame, on time. Returns the command that was typed, if any."""
        command = self._read_keys(buttons)
        self.pyboy.tick(1, True, False)
        now = time.monotonic()
        self._due = now if self._hurried else max(self._due + self._period, now)
        time.sleep(self._due - now)
        return command

    def press(self, button: str) -> None:
        self.pyboy.button(button, self.frames_held)
        for _ in range(self.frames_per_press):
            self.frame(buttons=False)

    def _read_keys(self, buttons: bool) -> str | None:
        event = sdl2.SDL_Event()
        while sdl2.SDL_PollEvent(event):
            if event.type == sdl2.SDL_QUIT:
                raise WindowClosed
            if event.type not in (sdl2.SDL_KEYDOWN, sdl2.SDL_KEYUP) or event.key.repeat:
                continue
            key, down = event.key.keysym.sym, event.type == sdl2.SDL_KEYDOWN
            if key == sdl2.SDLK_ESCAPE and down:
                raise WindowClosed
            if key == sdl2.SDLK_SPACE:
                self._hurried = down
            elif key in COMMANDS and down:
                return COMMANDS[key]
            elif key in BUTTONS and buttons:
                (self.pyboy.button_press if down else self.pyboy.button_release)(BUTTONS[key])
                break  # The rest wait a frame, or the game would miss a quick tap.
        return None


def _open_display() -> None:
    # PyBoy asks for an accelerated renderer, and leaves the window black where there is none.
    sdl2.SDL_SetHint(sdl2.SDL_HINT_RENDER_DRIVER, b"software")
    failed = sdl2.SDL_InitSubSystem(sdl2.SDL_INIT_VIDEO) < 0
    # Without a display, SDL falls back on a driver that shows nothing.
    unseen = sdl2.SDL_GetCurrentVideoDriver() in (b"offscreen", b"dummy", b"evdev")
    if failed or (unseen and not os.environ.get("SDL_VIDEODRIVER")):
        raise UserError(
            "There is no display to open a window on. Run this on a desktop, or over `ssh -X`. "
            "A state saved on another machine can be copied here."
        )
