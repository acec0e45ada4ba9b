"""Checks a study's folder against its registration and its evaluations."""
