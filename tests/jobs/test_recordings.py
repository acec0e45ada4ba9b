import base64
import io

import gymnasium
import numpy as np
import pytest
from PIL import Image, ImageSequence

from rltrials.api.baselines import RandomPolicy
from rltrials.api.episodes import play
from rltrials.jobs import recordings


class Counter(gymnasium.Env):
    """Shows the step as the colour of its first pixel, beside noise that no GIF can pack."""

    def __init__(self, length, noise):
        self.length, self.noise = length, noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, 0.0, False, self.steps == self.length, {}

    def render(self):
        screen = np.zeros((self.noise + 1, 160, 3), np.uint8)
        screen[1:] = 80 * self.np_random.integers(4, size=(self.noise, 160, 1))
        screen[0, 0] = (*divmod(self.steps, 256), 1)
        return screen


@pytest.mark.parametrize(("length", "noise", "every"), [(5, 0, 1), (15_000, 0, 64), (301, 60, 4)])
def test_a_clip_spans_the_whole_episode_within_its_size(length, noise, every):
    recorder = recordings.VideoRecorder(Counter(length, noise))
    play([recorder], RandomPolicy(gymnasium.spaces.Discrete(1)), [0], agent=0)
    clip = recorder.recording()
    gif = base64.b64decode(clip["gif"])
    frames = ImageSequence.Iterator(Image.open(io.BytesIO(gif)))
    corners = [frame.convert("RGB").getpixel((0, 0)) for frame in frames]
    assert clip["steps_per_frame"] == every
    assert [256 * high + low for high, low, _ in corners] == [*range(0, length, every), length]
    assert len(gif) <= recordings.MAX_BYTES


class Shaded(Counter):
    drawn = 0

    def render(self):
        self.drawn += 1
        return self.np_random.integers(256, size=(200, 200, 1), dtype=np.uint8).repeat(3, axis=2)


def test_pictures_that_pack_badly_are_drawn_smaller_and_less_often():
    recorder = recordings.VideoRecorder(env := Shaded(300, 0))
    play([recorder], RandomPolicy(gymnasium.spaces.Discrete(1)), [0], agent=0)
    clip = Image.open(io.BytesIO(base64.b64decode(recorder.recording()["gif"])))
    assert clip.width == recordings.ROUGH_PIXELS and clip.n_frames > 10 and env.drawn < 150
