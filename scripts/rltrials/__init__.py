"""rltrials: a study is a plan, and everything else is a file derived from it."""

__version__ = "0.1.0"
