"""Any algorithm of Stable-Baselines3, sb3-contrib or SBX, trained by its own `learn`."""
