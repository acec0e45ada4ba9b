"""The simulated studies of calibration.py, and the rows of its tables."""
