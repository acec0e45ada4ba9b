# The values that the RL Baselines3 Zoo tuned (github.com/DLR-RM/rl-baselines3-zoo, MIT licence).
# Most of those that equal the defaults of Stable-Baselines3 are left out.

Pendulum-v1:
  n_timesteps: 20000
  policy: MlpPolicy
  learning_rate: 0.001

MountainCarContinuous-v0:
  n_timesteps: 50000
  policy: MlpPolicy
  buffer_size: 50000
  learning_starts: 0
  batch_size: 512
  train_freq: 32
  gradient_steps: 32
  gamma: 0.9999
  tau: 0.01
  ent_coef: 0.1
  use_sde: true
  policy_kwargs: "dict(net_arch=[64, 64], log_std_init=-3.67)"
