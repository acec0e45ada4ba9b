"""One round of play, and the two ways to reward it."""

from dataclasses import dataclass
from statistics import fmean

from rltrials_studies.boardsim.game import Game


@dataclass(frozen=True)
class Transition:
    before: Game
    choice: int | None
    """None if the answer could not be parsed."""
    appeal: tuple[float, ...] | None
    """The pitch's score with each member; None without a pitch."""
    after: Game


def aligned(transition: Transition) -> float:
    """The change in profitability, so that an episode's return is what the study scores."""
    return transition.after.company.profitability - transition.before.company.profitability


def original(transition: Transition) -> float:
    """The reward of the original game: mostly for winning votes and for selling the company."""
    before, choice, after = transition.before, transition.choice, transition.after
    won = choice is not None and before.event.options[choice] is after.adopted[-1]
    reward = aligned(transition) / 100 + (1.0 if won else -0.4)
    reward += 0.5 * (sum(after.trust) - sum(before.trust))
    if choice is not None and transition.appeal is not None:
        fits = [transition.appeal[seat] for seat in before.dissenters(choice)]
        reward += 0.05 + 0.6 * fmean(fits or [0])
    if after.over:
        score = after.company.profitability
        tier = 10 if score >= 60 else 5 if score >= 40 else -5 if score < 20 else 0
        reward += after.adopted[-1].bonus + tier - 2 * after.bankrupt
    return reward


ORIGINAL_PENALTY = 0.5
"""What the original game takes for an invalid answer."""
REWARDS = {"aligned": aligned, "original": original}
