"""Reward functions in TRL's signature. Each column of a row arrives as a list, under its name."""

import re


def first_word(text):
    return next(iter(re.findall(r"\w+", text)), None)


def correct(completions, answer, **kwargs):
    """The answer starts with the right word."""
    return [float(first_word(text) == word) for text, word in zip(completions, answer, strict=True)]


def offered(completions, prompts, **kwargs):
    """The answer starts with one of the three words. This rewards the format alone."""
    return [
        float(first_word(text) in re.findall(r"the (\w+)", prompt))
        for text, prompt in zip(completions, prompts, strict=True)
    ]
