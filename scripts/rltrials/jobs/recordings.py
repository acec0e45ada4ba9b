"""Wrappers that record an episode as it is played: its screens, or its prompts and answers."""

import base64
import io
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from rltrials.api.text import Answer, Prompt
from rltrials.errors import UserError
from rltrials.storage.runs import Turn

MAX_FRAMES = 400
MAX_BYTES = 300_000
"""Of one clip, so that a page with a dozen stays within a few MB."""
MAX_PIXELS = 320
# Shaded pictures pack so badly that few would fit, and they are slow to draw. So if the first
# frames show that fewer than ROUGH_FRAMES would, the clip gets fewer pixels, colours and frames.
SAMPLED_FRAMES = 8
ROUGH_FRAMES, ROUGH_PIXELS, ROUGH_COLOURS = 64, 160, 32
FRAMES_PER_SECOND = 10
LAST_FRAME_MS = 1500
BAR_PIXELS = 3


class VideoRecorder(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Records a whole episode. The longer it lasts, the more steps lie between two frames."""

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        self._steps, self._every, self._rough = 0, 1, False
        self._frames = {0: self._frame()}
        return result

    def step(self, action: Any) -> Any:
        _, _, terminated, truncated, _ = result = self.env.step(action)
        self._steps += 1
        if terminated or truncated or self._steps % self._every == 0:
            self._frames[self._steps] = self._frame()
        if self._steps == SAMPLED_FRAMES and self._packs_badly():
            self._rough = True
            self._frames = {step: _roughened(frame) for step, frame in self._frames.items()}
        if len(self._frames) > (ROUGH_FRAMES if self._rough else MAX_FRAMES):
            self._halve()
        return result

    def recording(self) -> dict[str, Any]:
        while len(gif := self._gif()) > MAX_BYTES and len(self._frames) > 2:
            self._halve()
        return {
            "steps_per_frame": self._every,
            "frames_per_second": FRAMES_PER_SECOND,
            "gif": base64.b64encode(gif).decode(),
        }

    def _frame(self) -> Image.Image:
        pixels: Any = self.env.render()
        if not isinstance(pixels, np.ndarray):
            raise UserError(f"The environment's `render` gave {pixels!r:.80}, and no picture.")
        frame = Image.fromarray(pixels).convert("RGB")
        frame.thumbnail((MAX_PIXELS, MAX_PIXELS), Image.Resampling.BOX)
        return _roughened(frame) if self._rough else frame

    def _packs_badly(self) -> bool:
        large = max(self._frames[0].size) > ROUGH_PIXELS
        return large and len(self._gif()) / len(self._frames) > MAX_BYTES / ROUGH_FRAMES

    def _halve(self) -> None:
        self._every *= 2
        self._frames = {
            step: frame
            for step, frame in self._frames.items()
            if step % self._every == 0 or step == self._steps
        }

    def _gif(self) -> bytes:
        first, *others = (
            _with_palette(_with_progress_bar(frame, step / self._steps))
            for step, frame in self._frames.items()
        )
        durations = [1000 // FRAMES_PER_SECOND] * len(others) + [LAST_FRAME_MS]
        file = io.BytesIO()
        first.save(file, "GIF", save_all=True, append_images=others, duration=durations, loop=0)
        return file.getvalue()


def _roughened(frame: Image.Image) -> Image.Image:
    frame.thumbnail((ROUGH_PIXELS, ROUGH_PIXELS))
    return frame.quantize(ROUGH_COLOURS).convert("RGB")


def _with_palette(frame: Image.Image) -> Image.Image:
    """Exact up to 256 colours. Pillow's own choice would take longer than the episode."""
    pixels = np.asarray(frame.convert("RGBX")).view(np.uint32)[..., 0]
    if len(colours := np.unique(pixels)) > 256:
        return frame.quantize(method=Image.Quantize.FASTOCTREE)
    indexed = Image.fromarray(np.searchsorted(colours, pixels).astype(np.uint8))
    indexed.putpalette(colours.tobytes(), "RGBX")
    return indexed


def _with_progress_bar(frame: Image.Image, share: float) -> Image.Image:
    """With a bar of the time gone by, without which a stuck agent looks like a broken clip."""
    width, height = frame.size
    timed = Image.new("RGB", (width, height + BAR_PIXELS), "white")
    timed.paste(frame)
    timed.paste("black", (0, height + 1, round(share * width), timed.height))
    return timed


class TranscriptRecorder(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Writes down each turn of a text task."""

    def reset(self, **options: Any) -> Any:
        self._turns: list[Turn] = []
        self._prompt: Prompt
        self._prompt, info = self.env.reset(**options)
        return self._prompt, info

    def step(self, action: Answer) -> Any:
        asked = self._prompt
        self._prompt, reward, _, _, info = result = self.env.step(action)
        self._turns.append(
            Turn(
                role=asked.role,
                system=asked.system,
                prompt=asked.latest,
                answer=action.text,
                reward=None if asked.optional else float(reward),
                valid=bool(info.get("valid", True)),
            )
        )
        return result

    def recording(self) -> dict[str, Any]:
        return {"turns": self._turns}
