"""PPO, RecurrentPPO and A2C for control tasks, built on Stable-Baselines3."""
