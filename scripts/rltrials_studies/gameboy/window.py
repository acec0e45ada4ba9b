"""A game in a window, for a person or a policy. PyBoy draws, and keys and pace are set here."""

import itertools
import os
import time
from contextlib import closing, suppress
from typing import Any

import gymnasium

from rltrials import UserError
from rltrials_studies.gameboy.emulator import Emulator, sdl2
from rltrials_studies.gameboy.env import ACTIONS, FRAMES_PER_SECOND
from rltrials_studies.gameboy.factory import GameBoy
from rltrials_studies.gameboy.spec import read_rom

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


class MirroredEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Replays each step in a window, so that the environment runs just as in evaluation."""

    def __init__(self, env: gymnasium.Env[Any, Any], window: Window) -> None:
        super().__init__(env)
        self._window = window

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        self._window.load(self.env.get_wrapper_attr("emulator").save())
        return result

    def step(self, action: Any) -> Any:
        self._window.press(ACTIONS[action])
        return self.env.step(action)


def play_policy(run: Any, speed: float, episodes: int | None) -> None:
    """Play a run's evaluation episodes, each with its newest policy, until the window is closed."""
    environment: GameBoy = run.environment
    tasks, shown = environment.tasks(), None
    starts = itertools.cycle(itertools.product(run.seeds(tasks[0]), tasks))
    rom = read_rom(environment.game, run.site.rom, "--rom PATH")
    window = Window(rom, speed, environment.frames_per_action, environment.frames_held)
    with closing(window), suppress(WindowClosed, KeyboardInterrupt):
        for seed, task in itertools.islice(starts, episodes):
            if (step := run.refresh()) != shown:
                shown = step
                print(f"The policy at step {step:,}. Space hurries, and Esc quits.", flush=True)
            with closing(MirroredEnv(environment.make(run.site, task), window)) as env:
                metrics = run.play(env, seed)
            total, length = metrics["return"], metrics["length"]
            shortened = f"{total:,.0f}" if abs(total) >= 100 else f"{total:.3g}"
            print(f"From {task}: return {shortened} in {length:,} steps.", flush=True)
