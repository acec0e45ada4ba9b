"""Show a policy's episodes in a window."""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import Any

import gymnasium

from rltrials.api.component import Site
from rltrials_studies.gameboy.env import ACTIONS
from rltrials_studies.gameboy.factory import GameBoy
from rltrials_studies.gameboy.rom import read_rom
from rltrials_studies.gameboy.window import Window, WindowClosed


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


def play_policy(
    environment: GameBoy,
    site: Site,
    speed: float,
    episodes: Iterable[tuple[int, str]],
    play: Callable[[MirroredEnv, int, str], None],
) -> None:
    """Call `play(env, seed, task)` for each of `episodes`, until the window is closed."""
    rom = read_rom(environment.game, site.rom, "--rom PATH")
    window = Window(rom, speed, environment.frames_per_action, environment.frames_held)
    with closing(window), suppress(WindowClosed, KeyboardInterrupt):
        for seed, task in episodes:
            with closing(MirroredEnv(environment.make(site, task), window)) as env:
                play(env, seed, task)
