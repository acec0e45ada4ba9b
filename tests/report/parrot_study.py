"""A text task and a learner whose every word would be markup or a formula, were it not text."""

from typing import ClassVar

from rltrials.api.component import Baseline
from rltrials.api.environment import Environment, Metric
from rltrials.api.figures.metrics import MetricsFigure
from rltrials.api.learner import Learner
from rltrials.api.text import Answer, Prompt, TextEnv

ODD = "=1+1 </pre><script>window.broken = 1</script><img src=x> &amp; 5% _a_ $b$ {{ c }}"
TASK, METRIC, TURNS = "=SUM(A1)", "cost", 45


class Echo(TextEnv):
    def reset(self, *, seed=None, options=None):
        self.turn = 0
        return Prompt(f"Ask {ODD}", system=f"Be {ODD}"), {}

    def step(self, action):
        self.turn += 1
        valid = action.text.startswith("trained")
        info = {"valid": valid, "metrics": {METRIC: -1.5}}
        return Prompt("x" * 5000), float(valid), self.turn == TURNS, False, info

    def branch(self): ...

    def state_dict(self): ...

    def load_state_dict(self, state): ...


class Cage(Environment):
    interface: ClassVar = "text"
    server: str = "s3cret"
    data: str = "/home/ada/seeds.csv"

    def tasks(self):
        return [TASK]

    def metrics(self):
        return {METRIC: Metric("<b>$Cost$</b>")}

    def figures(self):
        return {"costs": MetricsFigure((METRIC,), "$x^$", f"{ODD} `<i>`")}

    def make(self, site, task=None):
        return Echo()

    def baseline(self, name, site): ...


class Says:
    def __init__(self, text):
        self.text = text

    def begin(self, seeds): ...

    def act(self, episodes, observations):
        return [Answer(self.text) for _ in episodes]


class Lesson:
    def __init__(self, seed):
        self.seed = seed

    def update(self):
        return {}

    def snapshot(self, folder):
        (folder / "words").write_text(f"trained {self.seed} {ODD}")

    def close(self): ...


class Parrot(Learner):
    interface: ClassVar = "text"

    @property
    def stride(self):
        return 1

    def baselines(self):
        return {"base": Baseline(seeded=False)}

    def trainer(self, environment, site, seed, steps):
        return Lesson(seed)

    def policy(self, environment, site, snapshot, greedy, final):
        return Says((snapshot / "words").read_text() if snapshot else f"raw {ODD}")
