"""What a model's next update depends on outside it: its environments and the global generators."""

import logging
import random
from typing import Any

import numpy as np
import torch

from rltrials.integrations.control.pool import RESTARTED
from rltrials.integrations.sb3.vec_env import TrainingEnvs


def state(model: Any, envs: TrainingEnvs) -> dict[str, Any]:
    # As arrays, which stay on the CPU when a run moves to another kind of device.
    generators = {
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "cpu": torch.get_rng_state().numpy(),
    }
    if (device := model.device).type != "cpu":
        generators[device.type] = torch.get_device_module(device).get_rng_state(device).numpy()
    return {"environments": envs.pool.state(), "generators": generators}


def restore(model: Any, envs: TrainingEnvs, saved: dict[str, Any]) -> None:
    """After the model's own state, since episodes that cannot go on change it."""
    if not envs.pool.restore(saved["environments"]):
        _restart_episodes(model)
    generators, device = saved["generators"], model.device
    random.setstate(generators["python"])
    np.random.set_state(generators["numpy"])
    torch.set_rng_state(torch.as_tensor(generators["cpu"]))
    # A run that has moved has no state for its new kind of device.
    if device.type != "cpu" and device.type in generators:
        own = torch.as_tensor(generators[device.type])
        torch.get_device_module(device).set_rng_state(own, device)


def _restart_episodes(model: Any) -> None:
    logging.getLogger(__name__).warning(RESTARTED, model.num_timesteps)
    # Neither a hindsight goal nor an n-step return may reach across the restart.
    buffer: Any = getattr(model, "replay_buffer", None)
    if hasattr(buffer, "truncate_last_trajectory"):
        buffer.truncate_last_trajectory()
    elif hasattr(buffer, "timeouts"):
        buffer.timeouts[buffer.pos - 1, buffer.dones[buffer.pos - 1] == 0] = 1
    if model.action_noise:
        model.action_noise.reset()
    model._last_obs = model.env.reset()
    model._last_episode_starts = np.ones(model.n_envs, dtype=bool)
    if normalization := model.get_vec_normalize_env():
        model._last_original_obs = normalization.get_original_obs()
