"""Reward functions in TRL's signature. Each column of a row arrives as a list, under its name."""

import re


def first_word(text):
    return next(iter(re.findall(r"\w+", text)), None)


def correct(completions, answer, **kwargs):
    """The answer starts with the right name."""
    return [float(first_word(text) == name) for text, name in zip(completions, answer, strict=True)]


def named(completions, prompts, **kwargs):
    """The answer starts with either name of the story. This rewards the format alone."""
    return [
        float(first_word(text) in re.findall(r"(\w+) has the \w+\.", prompt))
        for text, prompt in zip(completions, prompts, strict=True)
    ]
