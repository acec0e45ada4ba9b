"""The training environments that `sb3` and our own PPO have in common."""
