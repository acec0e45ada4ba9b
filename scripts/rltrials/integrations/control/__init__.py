"""The training environments and the saved state that `sb3` and our own PPO have in common."""
