"""One attempt at a run: the library's own `learn`, with a pause between any two updates."""

import math
import re
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import numpy as np
import torch
from sb3_contrib import ARS
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.api.training import TrainingContext
from rltrials.errors import UserError
from rltrials.integrations.sb3 import snapshots
from rltrials.integrations.sb3.check import check_spaces
from rltrials.integrations.sb3.checkpoints import ModelState
from rltrials.integrations.sb3.model import build, reads_info, wrap
from rltrials.integrations.sb3.settings import SB3Settings
from rltrials.integrations.sb3.vec_env import TrainingEnvs

MOST_ROWS = 5000
LARGE_BUFFER_BYTES = 64 << 20
SAVING_SHARE = 0.04
"""Of the time, the most that checkpoints of a large buffer may take."""
ASSUMED_BYTES_PER_SECOND = 100e6
"""Until such a checkpoint has been timed."""
# Clock times differ between attempts, and the episodes' own scores replace these moving means.
_LEFT_OUT = ("time/", "rollout/ep_")
_RENAMED = {"policy_gradient_loss": "policy_loss", "std": "action_std"}


def train(
    settings: SB3Settings, environment: Environment, site: Site, context: TrainingContext
) -> None:
    if environment.recipes():
        check_spaces(settings, environment, site)
    torch.set_num_threads(settings.torch_threads)
    seeds = np.random.SeedSequence(context.seed).spawn(settings.n_envs)
    with closing(TrainingEnvs(environment, site, seeds, with_info=reads_info(settings))) as envs:
        model = build(settings, wrap(envs, settings), site.device, seed=context.seed)
        if context.warm_start_folder:
            snapshots.warm_start(model, context.warm_start_folder)
        _Attempt(model, envs, context).learn()


class _Stop(BaseException):
    """Leaves `learn`. A callback could do so only within a rollout, and not at all in ARS."""


class _OnStart(BaseCallback):
    def __init__(self, action: Callable[[], None]) -> None:
        super().__init__()
        self._action = action

    def _on_training_start(self) -> None:
        self._action()

    def _on_step(self) -> bool:
        return True


class _Attempt:
    def __init__(self, model: Any, envs: TrainingEnvs, context: TrainingContext) -> None:
        self._model, self._envs, self._context = model, envs, context
        self._logger = CurveLogger()
        model.set_logger(self._logger)
        # Each turn of `learn` begins with this method. The callback's `on_rollout_start` comes
        # too late for a checkpoint: gSDE and ARS have drawn their noise by then.
        self._turn = "_do_one_update" if isinstance(model, ARS) else "collect_rollouts"
        self._state = ModelState(model, envs, exclude=[self._turn])
        self._logged = context.start_step
        self._row_steps = max(context.budget // MOST_ROWS, min(100, context.budget // 20), 1)
        self._saved, self._bytes_per_second = time.monotonic(), ASSUMED_BYTES_PER_SECOND

    def learn(self) -> None:
        turn = getattr(self._model, self._turn)

        def pause_and_turn(*arguments: Any, **keywords: Any) -> Any:
            self._pause()
            return turn(*arguments, **keywords)

        setattr(self._model, self._turn, pause_and_turn)
        # A resumed run makes the very same call, and gets its state once `learn` has set up.
        # With `reset_num_timesteps=False`, ARS's schedules and any action noise would be off.
        with suppress(_Stop):
            self._model.learn(self._context.budget, callback=_OnStart(self._start))
            self._pause()

    def _start(self) -> None:
        if self._context.resume_folder:
            self._state.restore(self._context.resume_folder)

    def _pause(self) -> None:
        context, step = self._context, self._model.num_timesteps
        if step < context.start_step:
            raise UserError(
                f"{type(self._model).__name__} cannot resume, as its `learn` does not call "
                "`callback.on_training_start`. Pass `callback` on to the base class's `learn`."
            )
        if step // self._row_steps > self._logged // self._row_steps or self._reached_snapshot():
            self._logged = step
            context.log(step, self._logger.take_row() | self._envs.pool.take_means())
            context.log_live_state(self._envs.pool.live_state)
            for due in context.due_snapshots():
                with context.snapshot(due) as folder:
                    snapshots.write(folder, self._model, exclude=[self._turn])
            if context.should_checkpoint():
                self._checkpoint()
        if context.should_stop():
            raise _Stop

    def _reached_snapshot(self) -> bool:
        step = self._model.num_timesteps
        return any(self._logged < due <= step for due in self._context.snapshot_steps)

    def _checkpoint(self) -> None:
        size, began = self._state.replay_bytes(), time.monotonic()
        is_large = size > LARGE_BUFFER_BYTES
        too_soon = size / self._bytes_per_second > SAVING_SHARE * (began - self._saved)
        is_last = self._model.num_timesteps >= self._context.budget
        if is_large and too_soon and not (is_last or self._context.should_stop()):
            return
        if not self._context.accepts_checkpoint(self._envs.pool.can_be_saved, size):
            return
        with self._context.checkpoint() as folder:
            self._state.save(folder)
        self._saved = time.monotonic()
        if is_large:
            self._bytes_per_second = size / (self._saved - began)


class CurveLogger(Logger):
    """Keeps the latest value of each key until a row takes it."""

    def __init__(self) -> None:
        super().__init__(folder=None, output_formats=[])

    def dump(self, step: int = 0) -> None:
        pass

    def take_row(self) -> dict[str, float]:
        row = {
            _column(key): float(value)
            for key, value in self.name_to_value.items()
            if _is_number(value) and not key.startswith(_LEFT_OUT)
        }
        super().dump()
        row.pop("step", None)
        # It is undefined when all of a rollout's returns are equal, which is no divergence.
        if not math.isfinite(row.get("explained_variance", 0)):
            del row["explained_variance"]
        return row


def _column(key: str) -> str:
    name = re.sub(r"\W", "_", re.sub(r"^(train|rollout)/", "", key))
    return _RENAMED.get(name, name)


def _is_number(value: Any) -> bool:
    """Python's, or an array or tensor of one. The library also logs text and images."""
    return isinstance(value, int | float | np.number) or getattr(value, "shape", None) == ()
