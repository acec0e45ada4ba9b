"""One stack of ppo.py. For each line of input it does an update, and prints its totals as JSON."""

import io
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rltrials
from rltrials import Site
from rltrials.integrations.ppo.factory import RecurrentPPO
from rltrials_studies.gameboy import emulator
from rltrials_studies.gameboy.emulator import Emulator, PyBoy
from rltrials_studies.gameboy.env import GameBoyEnv
from rltrials_studies.gameboy.factory import GameBoy


class TimedEmulator(Emulator):
    seconds = 0.0
    """CPU time in the presses of all instances. Resets do not count."""

    def press(self, button: str) -> None:
        TimedEmulator.seconds -= time.process_time()
        self.play(button)
        TimedEmulator.seconds += time.process_time()

    play = Emulator.press


class NaiveEmulator(TimedEmulator):
    """The usual loop: a call for each frame, and every frame drawn."""

    def play(self, button: str) -> None:
        self.pyboy.button(button, self.frames_held)
        for _ in range(self.frames_per_press):
            self.pyboy.tick()


def boot_with_sound(rom: io.BytesIO, **options: Any) -> PyBoy:
    return PyBoy(rom, **options | {"sound_emulated": True})


def require_sound(game: GameBoy, site: Site) -> None:
    with game.make(site) as env:
        env.reset(seed=1)
        env.step(0)
        # PyBoy itself raises if it was started without sound.
        if not len(env.emulator.pyboy.sound.ndarray):
            raise RuntimeError("The naive emulator sampled no sound, so it is not the usual loop.")


def prepare(game: GameBoy, site: Site, naive: bool) -> None:
    """Each stack makes its own start state, as one without sound silences any emulator."""
    # Not in a subclass, which would pay for the guards on a user's own environment.
    GameBoyEnv.emulator_class = NaiveEmulator if naive else TimedEmulator
    if naive:
        emulator.PyBoy = boot_with_sound
    for recipe in game.recipes():
        site.folder(recipe).mkdir()
        recipe.build(site)
    if naive:
        require_sound(game, site)


def updater(
    stack: str, settings: RecurrentPPO, game: GameBoy, site: Site, seed: int, budget: int
) -> Callable[[], object]:
    if not hasattr(settings, "batch_trainer"):  # An earlier checkout.
        return settings.trainer(game, site, seed, budget).update
    trainer = settings.batch_trainer([rltrials.BatchMember(settings, game, seed, budget)], site)
    if stack == "ours":
        return lambda: trainer.update([0])

    from oracles import Spaces, oracle  # type: ignore[import-not-found]
    from stable_baselines3.common.vec_env import VecNormalize

    envs = Spaces(trainer.runs[0])
    vectors = ["vector"] * (settings.normalize_observations and game.observation != "pixel")
    if vectors or settings.normalize_rewards:
        options = {"norm_obs_keys": vectors, "gamma": settings.gamma}
        envs = VecNormalize(envs, True, bool(vectors), settings.normalize_rewards, **options)  # type: ignore[arg-type]
    model = oracle(trainer.runs[0], envs)
    model.set_random_seed(seed)
    _, callback = model._setup_learn(budget)

    def update() -> None:
        model._update_current_progress_remaining(model.num_timesteps, budget)
        model.collect_rollouts(envs, callback, model.rollout_buffer, model.n_steps)
        model.train()

    return update


def serve(
    site: Site, stack: str, environment: dict[str, Any], learner: dict[str, Any], **run: int
) -> None:
    settings, game = RecurrentPPO(**learner), GameBoy(**environment)
    prepare(game, site, stack == "naive")
    update = updater(stack, settings, game, site, **run)
    for count, _ in enumerate(sys.stdin, start=1):
        update()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        totals = {"steps": count * settings.stride, "cpu": time.process_time()}
        totals["emulator"] = TimedEmulator.seconds
        totals["peak_mb"] = peak / (2**20 if sys.platform == "darwin" else 2**10)
        print(json.dumps(totals), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as inputs:
        serve(Site(Path(inputs)), **json.loads(sys.argv[1]))
