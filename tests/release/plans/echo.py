"""A user's text task, whose default state is a pickle that holds a Prompt and an Answer."""

from rltrials import Answer, Metric, Prompt, TextEnv, TextEnvironment


class Echoing(TextEnv):
    def __init__(self, settings):
        self.settings = settings

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answers = [Answer("")]
        return self.ask(), {}

    def ask(self):
        self.word = "ab"[self.np_random.integers(2)]
        self.prompt = Prompt(f"Say {self.word}.", lead="I say", choices=[" a", " b"])
        return self.prompt

    def step(self, answer):
        self.answers.append(answer)
        right = float(answer.text.endswith(self.word))
        over = len(self.answers) > self.settings.rounds
        return self.ask(), right, over, False, {"metrics": {"right": right}}


class Echo(TextEnvironment):
    rounds: int = 3

    def metrics(self):
        return {"right": Metric("Last answer right", best=1)}

    def make(self, site, task=None):
        return Echoing(self)
