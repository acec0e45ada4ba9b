"""Show a policy's episodes in a window."""

import itertools
from contextlib import closing, suppress
from typing import Any

import gymnasium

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
