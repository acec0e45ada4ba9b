# The values that the RL Baselines3 Zoo tuned (github.com/DLR-RM/rl-baselines3-zoo, MIT licence).
# Most of those that equal the defaults of Stable-Baselines3 are left out.

Pendulum-v1:
  n_timesteps: 20000
  policy: MlpPolicy
  buffer_size: 200000
  learning_starts: 10000
  gamma: 0.98
  learning_rate: 0.001
  noise_type: normal
  noise_std: 0.1
  policy_kwargs: "dict(net_arch=[400, 300])"
