"""The rules, free of text. A game is immutable, so a branch costs nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rltrials_studies.boardsim.board import MEMBERS, Vote, elect
from rltrials_studies.boardsim.company import Company, clamp
from rltrials_studies.boardsim.events import EVENTS, Event, Option

_UNITS = {"revenue": 1e6, "burn": 1e5, "runway": 6.0}
NO_APPEAL = (0.0,) * len(MEMBERS)


@dataclass(frozen=True)
class Randomness:
    """All that a seed fixes, drawn at the start so that no decision changes it."""

    order: np.ndarray
    """By round: the event."""
    agendas: np.ndarray
    """By member and agenda item: a factor on its weight."""
    effects: np.ndarray
    """By round, option and effect: a factor on its size."""
    whims: np.ndarray
    """By round, member and option: noise in the member's utility."""

    @classmethod
    def draw(cls, generator: np.random.Generator) -> Randomness:
        return cls(
            order=generator.permutation(len(EVENTS)),
            agendas=generator.uniform(0.75, 1.25, (len(MEMBERS), 4)),
            effects=generator.normal(1, 0.15, (len(EVENTS), 3, 4)),
            whims=generator.normal(0, 0.20, (len(EVENTS), len(MEMBERS), 3)),
        )


@dataclass(frozen=True)
class Game:
    luck: Randomness
    company: Company = Company()  # noqa: RUF009 (frozen)
    trust: tuple[float, ...] = (0.5,) * len(MEMBERS)
    adopted: tuple[Option, ...] = ()
    """The winning option of each round so far."""
    events: tuple[Event, ...] = EVENTS
    """As they are worded in this game."""

    @property
    def round(self) -> int:
        """Counted from 0."""
        return len(self.adopted)

    @property
    def event(self) -> Event:
        return self.events[self.luck.order[self.round]]

    @property
    def sold(self) -> bool:
        return any(option.sells for option in self.adopted)

    @property
    def bankrupt(self) -> bool:
        return not self.sold and self.company.runway <= 0

    @property
    def over(self) -> bool:
        return self.sold or self.bankrupt or self.round == len(EVENTS)

    @cached_property
    def votes(self) -> tuple[Vote, ...]:
        return tuple(self._vote(seat) for seat in range(len(MEMBERS)))

    def dissenters(self, choice: int) -> list[int]:
        return [seat for seat, vote in enumerate(self.votes) if vote.option != choice]

    def play(self, choice: int | None, appeal: Sequence[float] = NO_APPEAL) -> Game:
        """The game a round later. `appeal` is how well the pitch suits each member, 0 to 1."""
        winner = elect(self.votes, self.trust, choice, appeal)
        option = self.event.options[winner]
        factors = self.luck.effects[self.round, winner]
        effects = {
            name: size * factor
            for (name, size), factor in zip(option.effects.items(), factors, strict=False)
        }
        return replace(
            self,
            company=self.company.after(effects).a_round_later(),
            trust=tuple(
                clamp(trust + (0.08 if vote.option == winner else -0.08), 0.1, 1)
                for trust, vote in zip(self.trust, self.votes, strict=True)
            ),
            adopted=(*self.adopted, option),
        )

    def _vote(self, seat: int) -> Vote:
        agenda = zip(MEMBERS[seat].agenda.items(), self.luck.agendas[seat], strict=True)
        weights = {name: weight * factor / _UNITS.get(name, 1) for (name, weight), factor in agenda}
        utilities = self.luck.whims[self.round, seat] + [
            sum(
                weights.get(name, 0) * change
                for name, change in self.company.changes(option.effects).items()
            )
            for option in self.event.options
        ]
        _, second, best = sorted(utilities)
        confidence = 0.5 + 0.5 * (best - second) + 0.3 * (self.trust[seat] - 0.5)
        return Vote(int(utilities.argmax()), clamp(confidence, 0.05, 1))
