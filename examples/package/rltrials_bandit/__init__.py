"""A multi-armed bandit, as a package that adds to rltrials."""
