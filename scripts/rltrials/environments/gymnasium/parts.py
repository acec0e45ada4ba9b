"""Where released checkpoints look for the blocks within a pickled `Gymnasium`."""

from rltrials.environments.gymnasium.settings import Task, Wrapper

__all__ = ["Task", "Wrapper"]
