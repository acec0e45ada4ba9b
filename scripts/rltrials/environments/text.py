"""Where checkpoints of format 1 look for the classes of a text task that they pickled."""

from rltrials.api.text import Answer, Prompt, TextEnv

__all__ = ["Answer", "Prompt", "TextEnv"]
