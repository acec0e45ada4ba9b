"""A learner whose policy notes each answer that it writes, and a task of several turns."""

import os
import random
import signal
from pathlib import Path
from typing import ClassVar

from rltrials import Answer, Baseline, Diverged, Learner, Prompt, TextEnv, TextEnvironment

MARKUP = '=HYPERLINK("x")\r=1+1 <script>alert(1)</script><img src=x> **b** $c$ :red[d] \ud83d'


class Writer(Learner):
    interface: ClassVar[str] = "text"
    knows: int = 2
    temperature: float = 0.0
    marks_up: bool = False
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
                (folder / "knows").write_text(str(self.knows + step + context.seed))

    def policy(self, environment, site, snapshot, greedy, final):
        note("load")
        return Pen(self, int((snapshot / "knows").read_text()) if snapshot else self.knows)


class Peeker(Writer):
    def policy(self, environment, site, snapshot, greedy, final):
        return super().policy(environment, site, snapshot, greedy, final)


def note(line):
    with Path(os.environ["WRITTEN"]).open("a") as file:
        print(line, file=file)


class Pen:
    """It gets `a+b` right if a is below `knows`, and otherwise counts its turns and guesses."""

    def __init__(self, learner, knows):
        self.learner, self.knows, self.count = learner, knows, 0

    def begin(self, seeds):
        self.generators, self.turns = list(map(random.Random, seeds)), [0] * len(seeds)

    def close(self):
        note("close")

    def act(self, episodes, prompts):
        return list(map(self.write, episodes, prompts))

    def stream_answers(self, episodes, prompts):
        for episode, prompt in reversed(list(zip(episodes, prompts, strict=True))):
            yield episode, self.write(episode, prompt)

    def write(self, episode, prompt):
        self.count += 1
        if str(self.count) == os.environ.get("KILLED_AT"):
            os.kill(os.getpid(), signal.SIGKILL)
        note(prompt.user)
        self.turns[episode] += 1
        a, b = map(int, prompt.user.split("+"))
        if a < self.knows:
            return Answer(str(a + b), tokens=(a, b), truncated=False)
        guess = self.generators[episode].random() * self.learner.temperature
        text = MARKUP if self.learner.marks_up else f"turn {self.turns[episode]}, {guess:.3f}"
        return Answer(text, token_count=9, truncated=True)


class Chain(TextEnv):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.turn = 0
        return Prompt("50+0"), {}

    def step(self, answer):
        self.turn += 1
        prompt = Prompt(f"{self.np_random.integers(50, 99)}+{self.turn}")
        return prompt, float(len(answer.text)), self.turn == 3, False, {}


class Chains(TextEnvironment):
    def make(self, site, task=None):
        return Chain()
