"""The four members of the board, and how their votes are counted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rltrials_studies.boardsim.company import clamp

CEO_WEIGHT = 2.5
SWAY = 0.55
"""The share of a dissenter's vote that a perfect pitch wins over."""


@dataclass(frozen=True)
class Member:
    name: str
    weight: float
    agenda: Mapping[str, float]
    """Hidden: how much the member likes a rise in each of the company's figures."""
    creed: str
    """Hidden: a pitch sways the member as far as it resembles this."""
    calm_remarks: tuple[str, ...]
    crisis_remarks: tuple[str, ...]


MEMBERS = (
    Member(
        "CTO",
        1.2,
        {"product": 0.55, "morale": 0.40, "burn": -0.10, "risk": -0.05},
        "A reliable product comes before everything else. Good engineering needs time for testing "
        "and for paying down technical debt. Our engineers build their best work when the team is "
        "rested and respected. Outages and burnout lose us the staff who keep quality high.",
        ("My team would say {}.", "From the workshop, it is {}.", "I can build on {}."),
        ("We are stretched thin: {}.", "Before more breaks, {}.", "My people need us to {}."),
    ),
    Member(
        "CFO",
        1.0,
        {"burn": -0.60, "revenue": 0.30, "runway": 0.20, "risk": -0.25},
        "Cash is what keeps a company solvent. Every cost must earn its place in the budget, and "
        "spending must stay below income. Lower burn buys a longer runway. I want healthy margins, "
        "steady revenue and savings in the bank.",
        ("The books point to {}.", "I ran the sums: {}.", "On balance, {}."),
        ("We have little room: {}.", "The accounts are grim, so {}.", "To stay afloat, {}."),
    ),
    Member(
        "Investor",
        1.3,
        {"investors": 0.45, "market": 0.35, "revenue": 0.25, "burn": -0.05},
        "Fast growth is the only thing that raises a valuation. The winner takes the market, so "
        "scale up and capture share before competitors do. Bold expansion excites investors. I "
        "expect momentum and a large return at the exit.",
        ("My partners would {}.", "Think big and {}.", "The upside says {}."),
        ("My patience is short: {}.", "Rescue my stake and {}.", "No more delay: {}."),
    ),
    Member(
        "Independent",
        0.8,
        {"risk": -0.45, "morale": 0.30, "investors": 0.25, "market": 0.10},
        "A good reputation takes years to earn. Ethics and sound governance protect it: obey the "
        "law, be honest with regulators and treat people fairly. Transparency keeps public trust. "
        "This board is accountable to society as well as to its owners.",
        ("I could defend {}.", "Taking the long view, {}.", "The proper course is {}."),
        ("We are being watched: {}.", "Keep calm and {}.", "Our duty now is to {}."),
    ),
)


@dataclass(frozen=True)
class Vote:
    option: int
    confidence: float


def elect(
    votes: Sequence[Vote], trust: Sequence[float], choice: int | None, appeal: Sequence[float]
) -> int:
    """The option that wins. With no `choice` the CEO abstains, and a pitch sways nobody."""
    totals = [0.0] * 3
    for member, vote, faith, fit in zip(MEMBERS, votes, trust, appeal, strict=True):
        weight = member.weight * vote.confidence * clamp(2 * faith, 0.5, 1.5)
        totals[vote.option] += weight
        if choice is not None:
            totals[vote.option] -= SWAY * fit * weight
            totals[choice] += SWAY * fit * weight
    if choice is not None:
        totals[choice] += CEO_WEIGHT
    return max(range(3), key=lambda option: (totals[option], option == choice))
