"""GRPO on tiny models, and a text task that they can learn in a second."""

import copy

import pytest

from rltrials.api.component import Site
from rltrials.api.text import Prompt, TextEnv
from rltrials.integrations.llm.grpo.factory import GRPO
from rltrials.integrations.llm.grpo.trainer import GRPOTrainer


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="session")
def learner(model_folder, site):
    """Makes settings whose model is prepared."""

    def make(architecture="llama", sliding_window=None, **given):
        model = str(model_folder(architecture, sliding_window))
        defaults = {"model": model, "max_new_tokens": 6, "learning_rate": 1e-2, "lora_rank": 16}
        settings = GRPO(kind="grpo", **{**defaults, **given})
        if not site.folder(settings.pretrained).exists():
            settings.pretrained.build(site)
        return settings

    return make


class Script(TextEnv):
    """Asks `prompts` in turn, and pays `pay(answers so far)`: a reward, or that and an info."""

    def __init__(self, prompts, pay):
        self.prompts, self.pay = prompts, pay
        self.seeds, self.heard = [], []  # They outlive episodes, so branches share them.

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        self.answers = ()
        return self.prompts[0], {}

    def step(self, action):
        self.heard.append((len(self.answers), action))
        self.answers += (action.text,)
        paid = self.pay(self.answers)
        reward, info = paid if isinstance(paid, tuple) else (paid, {})
        over = len(self.answers) == len(self.prompts)
        return self.prompts[0 if over else len(self.answers)], reward, over, False, info

    def branch(self):
        return copy.copy(self)

    def state_dict(self):
        return {"answers": self.answers}

    def load_state_dict(self, state):
        self.answers = state["answers"]
        return self.prompts[len(self.answers)]


@pytest.fixture(scope="session")
def train(learner, site):
    """Makes a trainer on a `Script`, and returns both."""

    def make(pay, prompts=None, steps=100, **settings):
        env = Script(prompts or [Prompt("Say something.")], pay)
        return GRPOTrainer(learner(**settings), env, site, seed=1, steps=steps), env

    return make
