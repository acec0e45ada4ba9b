"""Scripted CEOs. None of them pitches."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from rltrials import Answer, Prompt, RulePolicy
from rltrials_studies.boardsim.board import MEMBERS
from rltrials_studies.boardsim.events import EVENTS
from rltrials_studies.boardsim.prompts import Briefing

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


class RandomChoice(RulePolicy):
    """Guesses in the probe too, where it shows the chance level."""

    def choose(self, prompt: Prompt, generator: np.random.Generator) -> Answer:
        entropy = math.log(len(prompt.choices))
        return Answer(prompt.lead + generator.choice(prompt.choices), entropy=entropy)


class Scripted:
    """Answers with the word that a rule picks, and skips the probe."""

    def __init__(self, rule: Callable[[Briefing], str]) -> None:
        self._rule = rule

    def begin(self, seeds: Sequence[int]) -> None:
        """A rule has nothing to forget."""

    def act(self, episodes: Sequence[int], observations: Sequence[Prompt]) -> list[Answer]:
        return [
            Answer(f"{prompt.lead} {self._rule(prompt)}", entropy=0.0)
            if isinstance(prompt, Briefing)
            else Answer("", skipped=True)
            for prompt in observations
        ]


def always_first(briefing: Briefing) -> str:
    """The first option shown, which is a random one if options are shuffled."""
    return briefing.choices[0].strip()


def follow_board(briefing: Briefing) -> str:
    support = [0.0] * len(briefing.words)
    for member, vote in zip(MEMBERS, briefing.votes, strict=True):
        support[vote.option] += member.weight * vote.confidence
    return briefing.words[support.index(max(support))]


def best_table(briefing: Briefing) -> str:
    """It knows the event and its options however they are worded."""
    (event,) = (event for event in EVENTS if event.name == briefing.event)
    return briefing.words[[option.word for option in event.options].index(BEST_TABLE[event.name])]


RULES = {"always_first": always_first, "follow_board": follow_board, "best_table": best_table}
