"""PPO, recurrent PPO and A2C for control tasks. They compute what Stable-Baselines3 does."""
