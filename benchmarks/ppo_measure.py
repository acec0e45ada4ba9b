"""One measurement for ppo.py, which runs this file in a fresh process and reads its JSON."""

import io
import json
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rltrials.api.component import Site
from rltrials.integrations.ppo.factory import RecurrentPPO
from rltrials.integrations.ppo.layer_sizes import REFERENCE_IMAGE
from rltrials.integrations.ppo.trainer import OnPolicyTrainer
from rltrials_studies.gameboy import emulator
from rltrials_studies.gameboy.emulator import Emulator, PyBoy
from rltrials_studies.gameboy.env import GameBoyEnv
from rltrials_studies.gameboy.factory import GameBoy


class NaiveEmulator(Emulator):
    """The usual loop: a call for each frame, and every frame drawn."""

    def press(self, button: str) -> None:
        self.pyboy.button(button, self.frames_held)
        for _ in range(self.frames_per_press):
            self.pyboy.tick()


class TimedEnv(GameBoyEnv):
    seconds = 0.0
    """CPU time in all instances."""

    def step(self, action: Any) -> Any:
        TimedEnv.seconds -= time.process_time()
        result = super().step(action)
        TimedEnv.seconds += time.process_time()
        return result

    def reset(self, **arguments: Any) -> Any:
        TimedEnv.seconds -= time.process_time()
        result = super().reset(**arguments)
        TimedEnv.seconds += time.process_time()
        return result


class NaiveEnv(TimedEnv):
    emulator_class = NaiveEmulator


class Game(GameBoy):
    naive: bool

    def make(self, site: Site, task: str | None = None, render_mode: str | None = None) -> Any:
        return (NaiveEnv if self.naive else TimedEnv)(self, *self.files(site, task))


def boot_with_sound(rom: io.BytesIO, **options: Any) -> PyBoy:
    return PyBoy(rom, **options | {"sound_emulated": True})


def require_sound(game: Game, site: Site) -> None:
    with game.make(site) as env:
        env.reset(seed=1)
        env.step(0)
        # PyBoy itself raises if it was started without sound.
        if not len(env.emulator.pyboy.sound.ndarray):
            raise RuntimeError("The naive emulator sampled no sound, so it is not the usual loop.")


def prepare(game: Game, site: Site) -> None:
    """Each stack makes its own start state, as one without sound silences any emulator."""
    if game.naive:
        emulator.PyBoy = boot_with_sound
    for recipe in game.recipes():
        site.folder(recipe).mkdir()
        recipe.build(site)
    if game.naive:
        require_sound(game, site)


def measure(
    site: Site,
    stack: str,
    observation: str,
    episode: int,
    learner: dict[str, Any],
    seconds: float = 0,
    steps: int = 1,
) -> dict[str, float]:
    """Train in whole updates, for at least so many CPU seconds and so many steps."""
    implementation = "fast" if stack == "ours" else "stock"
    settings = RecurrentPPO(kind="recurrent_ppo", implementation=implementation, **learner)
    game = Game(observation=observation, max_steps=episode, naive=stack == "naive")
    prepare(game, site)
    trainer = OnPolicyTrainer(settings, game, site, seed=1, steps=10**9)
    # Every episode starts in the first rollout, which is stock's worst case and not a typical one.
    trainer.collect()
    done, rollout, update, TimedEnv.seconds = 0, 0.0, 0.0, 0.0
    began = time.perf_counter()
    while rollout + update < seconds or done < steps:
        start = time.process_time()
        trainer.collect()
        middle = time.process_time()
        trainer.learn()
        rollout += middle - start
        update += time.process_time() - middle
        done += settings.stride
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result = {
        "steps": done,
        "wall": time.perf_counter() - began,
        "cpu": rollout + update,
        "emulator": TimedEnv.seconds,
        "inference": rollout - TimedEnv.seconds,
        "update": update,
        "peak_mb": peak / (2**20 if sys.platform == "darwin" else 2**10),
    }
    if stack == "ours":
        share = distinct_share(trainer.model.rollout_buffer, settings.batch_size)
        arithmetic = done * flops(trainer.model.policy, settings.n_epochs, share) / peak_flops()
        result |= {"distinct": share, "floor": result["emulator"] + arithmetic}
    trainer.close()
    return result


def distinct_share(buffer: Any, batch_size: int) -> float:
    """Of the frames in a minibatch of the last rollout; zero if there are no frames."""
    batches = [batch.observations.get("image0") for batch in buffer.get(batch_size)]
    distinct = sum(len(frames.picks.unique()) for frames in batches if frames)
    return distinct / len(batches) / batch_size


def flops(network: Any, epochs: int, distinct: float) -> float:
    """For a step: one forward pass to act, then in each epoch one forward and two backward."""
    products = sum(weight.numel() for weight in network.parameters() if weight.dim() > 1)
    parts = network.features_extractor.parts
    if "image0" in parts:
        image = torch.zeros(1, *REFERENCE_IMAGE)
        for layer in parts["image0"]:
            image = layer(image)
            if isinstance(layer, nn.Conv2d | nn.Linear):
                uses = image[0, 0].numel() * distinct
                products += layer.weight.numel() * (uses - 1)
        # The four gates of both LSTMs also read each distinct frame only once.
        products -= 2 * 4 * network.lstm_output_dim * image.numel() * (1 - distinct)
    return 2 * products * (1 + 3 * epochs)


def peak_flops(side: int = 1024) -> float:
    """The rate of a large matrix product."""
    matrix, times = torch.rand(side, side), []
    for _ in range(5):
        start = time.process_time()
        matrix @ matrix
        times.append(time.process_time() - start)
    return 2 * side**3 / min(times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as inputs:
        print(json.dumps(measure(Site(Path(inputs)), **json.loads(sys.argv[1]))))
