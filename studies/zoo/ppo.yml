# The values that the RL Baselines3 Zoo tuned (github.com/DLR-RM/rl-baselines3-zoo, MIT licence).
# Most of those that equal the defaults of Stable-Baselines3 are left out.

CartPole-v1:
  n_timesteps: 100000
  policy: MlpPolicy
  n_envs: 8
  n_steps: 32
  batch_size: 256
  n_epochs: 20
  gamma: 0.98
  gae_lambda: 0.8
  learning_rate: lin_0.001
  clip_range: lin_0.2

Pendulum-v1:
  n_timesteps: 100000
  policy: MlpPolicy
  n_envs: 4
  n_steps: 1024
  gamma: 0.9
  learning_rate: 0.001
  use_sde: true
  sde_sample_freq: 4
