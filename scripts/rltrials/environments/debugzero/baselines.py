"""A policy that knows the mutations, but cannot read."""

import numpy as np

from rltrials.api.baselines import RulePolicy
from rltrials.api.text import Answer
from rltrials.environments.code.mutations import edits
from rltrials.environments.debugzero.edits import editable_lines
from rltrials.environments.debugzero.prompts import CodePrompt


class RandomEdit(RulePolicy):
    """Makes one of the edits that fit the code it is shown, in either role."""

    def choose(self, prompt: CodePrompt, generator: np.random.Generator) -> Answer:
        lines = editable_lines(prompt.code)
        fitting = [edit for edit in edits(prompt.code) if edit.line in lines]
        if not fitting:
            return Answer(prompt.lead)
        return Answer(prompt.write(fitting[generator.integers(len(fitting))]))
