"""Stable-Baselines3 and sb3-contrib, with the network and the environments of one of our runs."""

import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from rltrials.integrations.ppo.encoders import Encoder

PASSED_ON = {
    *("n_steps", "gamma", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm"),
    *("normalize_advantage", "batch_size", "n_epochs", "clip_range", "target_kl"),
}


class Spaces(VecEnv):
    """Steps the environments of a run, which then cannot train."""

    def __init__(self, run):
        self.pool, self.adapter = run.pool, run.model.adapter
        actions = self.adapter.action_space
        if isinstance(actions, spaces.Box):  # The library wants bounds, and the adapter clips.
            actions = spaces.Box(-1e6, 1e6, actions.shape)
        super().__init__(run.settings.n_envs, self.adapter.observation_space, actions)

    def reset(self):
        return self.adapter.observations(self.pool.call("reset"))

    def step_async(self, actions):
        self.actions = self.adapter.actions(actions)

    def step_wait(self):
        observations, rewards, infos, endings = zip(*self.pool.step(self.actions), strict=True)
        for info, ending in zip(infos, endings, strict=True):
            if ending:
                info["TimeLimit.truncated"] = ending.truncated
                info["terminal_observation"] = self.adapter.last_observation(ending.observation)
        dones = np.array([bool(ending) for ending in endings])
        return self.adapter.observations(observations), np.float32(rewards), dones, list(infos)

    def get_attr(self, *_):
        return [None] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = get_attr


def oracle(run, envs):
    """The library's model with the run's settings and weights."""
    settings = run.settings
    network = {
        "features_extractor_class": Encoder,
        "features_extractor_kwargs": settings.encoder,
        "net_arch": settings.hidden_layers,
        "activation_fn": {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[settings.activation_fn],
    }
    algorithm = stable_baselines3.A2C if settings.kind == "a2c" else stable_baselines3.PPO
    if settings.recurrent:
        algorithm = sb3_contrib.RecurrentPPO
        network["lstm_hidden_size"] = settings.lstm_hidden_size
    rate = settings.learning_rate
    model = algorithm(
        "MultiInputLstmPolicy" if settings.recurrent else "MultiInputPolicy",
        envs,
        learning_rate=LinearSchedule(rate, 0, 1) if settings.schedule == "linear" else rate,
        policy_kwargs=network,
        **settings.model_dump(include=PASSED_ON),
    )
    model.set_logger(Logger(None, []))
    ours = run.weights()
    assert ours.keys() == dict(model.policy.named_parameters()).keys()
    for name, weight in model.policy.named_parameters():
        weight.data = torch.tensor(ours[name]).contiguous()
    return model
