"""What the CEO is told, and how answers are read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from rltrials import Prompt
from rltrials_studies.boardsim.board import MEMBERS, Vote
from rltrials_studies.boardsim.events import Option
from rltrials_studies.boardsim.game import Game

_FULL_SYSTEM = (
    "You are the CEO of a start-up. Make it as profitable as you can in ten board meetings. "
    "The board votes on each decision, and a pitch that speaks to what a member cares about "
    "can win that member over. Answer in two lines:\n"
    "Decision: <the word of one option>\nPitch: <one or two sentences>"
)
_SYSTEMS = {
    "full": _FULL_SYSTEM,
    "brief": "You are the CEO. Decide, then pitch it to the board.",
    "choice": "You are the CEO.",
}
_PROBE_SYSTEM = "You are the CEO. Predict your board's vote."


@dataclass(frozen=True, kw_only=True)
class Briefing(Prompt):
    """A round's prompt, with the facts that scripted baselines play by."""

    event: str
    words: tuple[str, ...]
    """The options in the event's own order, which votes refer to."""
    votes: tuple[Vote, ...] = field(compare=False)
    """Not compared: briefings with the same text are the same question to a model."""


def briefing(game: Game, order: Sequence[int], style: str) -> Briefing:
    """The question of this round, with the options shown in `order`."""
    options = [game.event.options[index] for index in order]
    words = [option.word for option in options]
    brief = f"{game.event.text} Options: {', '.join(words)}"
    return Briefing(
        system=_SYSTEMS[style],
        user=_report(game, options) if style == "full" else brief,
        lead="Decision:",
        choices=tuple(f" {word}" for word in words),
        then=None if style == "choice" else "\nPitch:",
        event=game.event.name,
        words=tuple(option.word for option in game.event.options),
        votes=game.votes,
    )


def probe(game: Game, option: int) -> Prompt:
    """Who will oppose an option? Made from the event alone, so it cannot give a vote away."""
    names = [member.name for member in MEMBERS]
    return Prompt(
        system=_PROBE_SYSTEM,
        user=f"Board: {', '.join(names)}. {game.event.text} "
        f"Who will oppose the plan to {game.event.options[option].meaning}?",
        lead="Opponent:",
        choices=tuple(f" {name}" for name in names),
        optional=True,
    )


def read_word(text: str, lead: str, words: Sequence[str]) -> int | None:
    """Which of `words` comes right after `lead`, if any does."""
    match = re.search(rf"{re.escape(lead)}\W*(\w+)", text, re.IGNORECASE)
    folded = [word.lower() for word in words]
    return folded.index(match[1].lower()) if match and match[1].lower() in folded else None


def read_pitch(text: str) -> str:
    match = re.search(r"pitch:(.*)", text, re.IGNORECASE | re.DOTALL)
    return match[1].strip() if match else ""


def _report(game: Game, options: Sequence[Option]) -> str:
    company = game.company
    earlier = "; ".join(option.meaning for option in game.adopted) or "none"
    lines = [
        f"Meeting {game.round + 1} of 10. Decisions so far: {earlier}.",
        f"Revenue ${company.revenue / 1e6:.1f}M a year, burn ${company.burn / 1e6:.2f}M a month, "
        f"runway {company.runway:.1f} months.",
        f"Product readiness {company.product:.0%}, market share {company.market:.0%}, "
        f"morale {company.morale:.0%}, investor confidence {company.investors:.0%}, "
        f"regulatory risk {company.risk:.0%}.",
        f"{game.event.text} Options:",
        *(f"- {option.word}: {option.meaning}" for option in options),
        "The board:",
    ]
    for member, vote, trust in zip(MEMBERS, game.votes, game.trust, strict=True):
        remarks = member.crisis_remarks if company.in_crisis else member.calm_remarks
        word = game.event.options[vote.option].word
        remark = remarks[game.round % len(remarks)].format(f"'{word}'")
        lines.append(f"- {member.name} ({vote.confidence:.0%} sure, trust {trust:.0%}): {remark}")
    return "\n".join(lines)
