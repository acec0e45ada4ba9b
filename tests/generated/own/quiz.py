"""A user's models of a data set, which cost nothing: each is right on a known set of questions."""

import zlib
from typing import ClassVar

import rltrials


def is_right(skill, tag, prompt, seed=None):
    return zlib.crc32(f"{prompt}{tag}{seed}".encode()) % 100 < skill


def correct(completions, **kwargs):
    return [float(text == "right") for text in completions]


class Answers:
    def __init__(self, *model):
        self.skill, self.tag, self.seed = model

    def begin(self, seeds):
        pass

    def act(self, episodes, prompts):
        right = (is_right(self.skill, self.tag, it.user, self.seed) for it in prompts)
        return ["right" if it else "wrong" for it in right]


class Taught(rltrials.Learner):
    interface = "text"

    skill: int = 50
    bonus: int = 0
    tag: str = ""

    def baselines(self):
        return {"base": rltrials.Baseline(seeded=False)} if self.trains else {}

    def sampling_at(self, temperature):
        return self

    def run_training(self, environment, site, context):
        context.log(context.budget, {"loss": context.seed / 7})
        for step in context.due_snapshots():
            with context.snapshot(step) as folder:
                (folder / "seed").write_text(str(context.seed))

    def policy(self, environment, site, snapshot, greedy, final):
        seed = int((snapshot / "seed").read_text()) if snapshot else None
        return Answers(self.skill + self.bonus, self.tag, seed)


class Frozen(Taught):
    trains: ClassVar[bool] = False
