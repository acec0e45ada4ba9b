"""The company's figures, and the score that sums them up."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

Effects = Mapping[str, float]
"""Amounts to add, by field of `Company`. The key GROWTH multiplies revenue instead."""

GROWTH = "revenue_factor"
_CEILINGS = {"revenue": 1e12, "burn": 1e10, "runway": 120.0}


@dataclass(frozen=True)
class Company:
    revenue: float = 2e6
    """Dollars a year."""
    burn: float = 1.2e6
    """Dollars a month."""
    runway: float = 14.0
    """Months. The remaining fields are shares, from 0 to 1."""
    product: float = 0.45
    market: float = 0.08
    morale: float = 0.70
    investors: float = 0.65
    risk: float = 0.20

    @property
    def profitability(self) -> float:
        score = (
            22 * min(self.revenue / 8e6, 1)
            + 18 * max(0, 1 - self.burn / 1.4e6)
            + 18 * min(self.runway / 18, 1)
            + 14 * min(self.market / 0.5, 1)
            + 10 * self.product
            + 7 * self.morale
            + 11 * self.investors
            - 18 * self.risk
            - 10 * max(0, 1 - self.runway / 6)
        )
        return clamp(score, 0, 100)

    @property
    def in_crisis(self) -> bool:
        return self.runway < 6 or self.morale < 0.4 or self.risk > 0.6 or self.investors < 0.4

    def changes(self, effects: Effects) -> dict[str, float]:
        """The same effects as amounts to add."""
        changes = dict(effects)
        if GROWTH in changes:
            changes["revenue"] = (changes.pop(GROWTH) - 1) * self.revenue
        return changes

    def after(self, effects: Effects) -> Self:
        values = {
            name: clamp(getattr(self, name) + change, 0, _CEILINGS.get(name, 1))
            for name, change in self.changes(effects).items()
        }
        return replace(self, **values)

    def a_round_later(self) -> Self:
        deficit = self.burn - self.revenue / 12
        months = 0.5 if deficit <= 0 else min(2, 1 + deficit / self.burn)
        return self.after({"runway": -months})


def clamp(value: float, low: float, high: float) -> float:
    return float(min(max(value, low), high))
