"""Reward functions, and a learner of sums that costs nothing."""

import random
from typing import ClassVar

import numpy as np

from rltrials import Answer, Baseline, Diverged, Learner


def correct(completions, answer, **kwargs):
    return [float(text == str(right)) for text, right in zip(completions, answer, strict=True)]


def tidy(completions, **kwargs):
    return [float(text.isdecimal()) for text in completions]


def noisy(completions, **kwargs):
    return [random.random() + np.random.random() for _ in completions]


class Pupil(Learner):
    """Gets `a+b` right if a is below `knows`, plus 1 with odd seeds. Untrained, it knows 2."""

    interface: ClassVar[str] = "text"
    knows: int = 2
    temperature: float = 0.0
    """The chance that a sampled answer is right by luck."""
    diverges_with: int = -1

    def baselines(self):
        return {"base": Baseline(seeded=False)}

    def sampling_at(self, temperature):
        return self.model_copy(update={"temperature": temperature})

    def run_training(self, environment, site, context):
        if context.seed == self.diverges_with:
            raise Diverged("It was told to.")
        context.log(context.budget, {"reward": 0.0})
        for step in context.due_snapshots():
            with context.snapshot(step) as folder:
                (folder / "knows").write_text(str(self.knows + context.seed % 2))

    def policy(self, environment, site, snapshot, greedy, final):
        knows = int((snapshot / "knows").read_text()) if snapshot else 2
        return Sums(knows, 0 if greedy else self.temperature)


class Sums:
    def __init__(self, knows, luck):
        self.knows, self.luck = knows, luck

    def begin(self, seeds):
        self.lucky = [np.random.default_rng(seed).random() < self.luck for seed in seeds]

    def act(self, episodes, prompts):
        pairs = [tuple(map(int, prompt.user.split("+"))) for prompt in prompts]
        return [
            Answer(str(a + b) if a < self.knows or self.lucky[episode] else "no idea")
            for episode, (a, b) in zip(episodes, pairs, strict=True)
        ]
