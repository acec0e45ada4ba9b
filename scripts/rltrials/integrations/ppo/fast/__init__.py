"""The mathematics of sb3-contrib's RecurrentPPO, with less work."""
