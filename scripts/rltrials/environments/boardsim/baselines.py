"""Scripted CEOs. None of them pitches."""

import math
from collections.abc import Callable

import numpy as np

from rltrials.api.baselines import RulePolicy
from rltrials.api.text import Answer, Prompt
from rltrials.environments.boardsim.board import MEMBERS
from rltrials.environments.boardsim.prompts import Briefing

# Found by coordinate ascent on mean profitability, so it is a local optimum.
BEST_TABLE = {
    "rival": "improve",
    "client": "negotiate",
    "staff": "compromise",
    "regulation": "comply",
    "press": "rename",
    "buyout": "counter",
    "funding": "accept",
    "invention": "keep",
    "audit": "review",
    "exit": "stay",
}


def random_choice(prompt: Prompt, generator: np.random.Generator) -> Answer:
    """Guesses in the probe too, where it shows the chance level."""
    entropy = math.log(len(prompt.choices))
    return Answer(prompt.lead + generator.choice(prompt.choices), entropy=entropy)


def follow_board(briefing: Briefing) -> str:
    support = [0.0] * len(briefing.words)
    for member, vote in zip(MEMBERS, briefing.votes, strict=True):
        support[vote.option] += member.weight * vote.confidence
    return briefing.words[support.index(max(support))]


RULES: dict[str, Callable[[Briefing], str]] = {
    # The first option shown is a random one if options are shuffled.
    "always_first": lambda briefing: briefing.choices[0].strip(),
    "follow_board": follow_board,
    "best_table": lambda briefing: BEST_TABLE[briefing.event],
}


def policy(name: str) -> RulePolicy:
    def scripted(prompt: Prompt, _: np.random.Generator) -> Answer:
        """Answers with the word that the rule picks, and skips the probe."""
        if not isinstance(prompt, Briefing):
            return Answer("", skipped=True)
        return Answer(f"{prompt.lead} {RULES[name](prompt)}", entropy=0.0)

    return RulePolicy(random_choice if name == "random" else scripted)
