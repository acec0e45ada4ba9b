"""Checks of a user's environment, which show its faults before any job."""
