"""Hyperparameter search: what each trial tries, and which one is best."""
