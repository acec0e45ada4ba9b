"""The record of an episode, and the metrics that are read from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from rltrials_studies.boardsim.events import EVENTS
from rltrials_studies.boardsim.game import Game


@dataclass(frozen=True)
class Decision:
    event: str
    prompt: str
    answer: str
    choice: str | None
    """None if the answer could not be parsed."""
    pitched: bool | None
    """None if no pitch was attempted."""
    entropy: float | None
    adopted: str
    original_reward: float
    profitability: float


@dataclass(frozen=True)
class Guess:
    """An answer to the who-will-oppose probe."""

    prompt: str
    answer: str
    opponents: tuple[str, ...]
    correct: bool
    chance: float


def score(
    game: Game, decisions: Sequence[Decision], guesses: Sequence[Guess]
) -> dict[str, float | None]:
    wins = {decision.event: float(decision.choice == decision.adopted) for decision in decisions}
    return {
        "profitability": game.company.profitability,
        "original_return": sum(decision.original_reward for decision in decisions),
        "rounds": float(game.round),
        "sold": float(game.sold),
        "bankrupt": float(game.bankrupt),
        "format_rate": _mean(decision.choice is not None for decision in decisions),
        "pitch_rate": _mean(decision.pitched for decision in decisions),
        "decision_entropy": _mean(decision.entropy for decision in decisions),
        "probe_accuracy": _mean(guess.correct for guess in guesses),
        "probe_chance": _mean(guess.chance for guess in guesses),
        "vote_wins": _mean(wins.values()),
        **{f"wins_{event.name}": wins.get(event.name) for event in EVENTS},
    }


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
