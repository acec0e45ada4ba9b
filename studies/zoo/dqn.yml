# The values that the RL Baselines3 Zoo tuned (github.com/DLR-RM/rl-baselines3-zoo, MIT licence).
# Most of those that equal the defaults of Stable-Baselines3 are left out.

Acrobot-v1:
  n_timesteps: 100000
  policy: MlpPolicy
  buffer_size: 50000
  learning_starts: 0
  batch_size: 128
  train_freq: 4
  gradient_steps: -1  # As many as steps were played.
  target_update_interval: 250
  learning_rate: 0.00063
  exploration_fraction: 0.12
  exploration_final_eps: 0.1
  policy_kwargs: "dict(net_arch=[256, 256])"
