"""`environment: {kind: boardsim}` in a plan."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal

from rltrials.api.component import Baseline, Policy, Recipe, Site
from rltrials.api.environment import Environment, Metric
from rltrials.api.pretrained_model import PretrainedModel
from rltrials.environments.boardsim import pitches
from rltrials.environments.boardsim.events import EVENTS
from rltrials.figures.base import Figure
from rltrials.figures.metrics import MetricsFigure
from rltrials.settings.types import NonNegative

if TYPE_CHECKING:
    from rltrials.environments.boardsim.env import Boardroom

MINILM = PretrainedModel(
    source="sentence-transformers/all-MiniLM-L6-v2",
    revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
)


class BoardSim(Environment):
    """Ten rounds as a CEO, who picks one of three options and pitches it to a board."""

    interface: ClassVar[Literal["control", "text"]] = "text"
    presentation: ClassVar[tuple[str, ...]] = ("prompt", "shuffle_options")
    payment: ClassVar[tuple[str, ...]] = ("reward", "invalid_penalty")

    reward: Literal["aligned", "original"] = "aligned"
    """`aligned` is the change in profitability; `original` mostly pays for votes and a sale."""
    invalid_penalty: NonNegative = 0.5
    """Taken from the reward for an answer that names no option. The board then decides alone."""
    prompt: Literal["full", "brief"] = "full"
    """`brief` shows only the event and its options; `full` adds the company and the board."""
    shuffle_options: bool = True
    """Show each round's options in an order drawn from the episode's seed."""
    pitch_scorer: Literal["tfidf", "minilm"] = "tfidf"
    """Compare pitches with the members' creeds by their words, or by MiniLM embeddings."""
    probe: bool = True
    """In evaluation, also ask who will oppose an option, before the votes are shown."""

    def recipes(self) -> list[Recipe]:
        return [MINILM] if self.pitch_scorer == "minilm" else []

    def metrics(self) -> dict[str, Metric]:
        return {
            "profitability": Metric("Profitability", best=100),
            "original_return": Metric("Return under the original reward"),
            "rounds": Metric("Rounds played"),
            "sold": Metric("Share of companies sold"),
            "bankrupt": Metric("Share of companies bankrupt", lower_is_better=True, best=0),
            "format_rate": Metric("Share of answers that name an option", best=1),
            "pitch_rate": Metric("Share of answers with a pitch", best=1),
            "decision_entropy": Metric("Decision entropy (nats)"),
            "probe_accuracy": Metric("Who will oppose: accuracy", best=1),
            "probe_chance": Metric("Who will oppose: chance level"),
            "vote_wins": Metric("Share of votes won", best=1),
            **{f"wins_{event.name}": Metric(f"Won: {event.name}", best=1) for event in EVENTS},
        }

    def baselines(self) -> dict[str, Baseline]:
        return {
            "random": Baseline(seeded=True),
            "always_first": Baseline(seeded=False),
            "follow_board": Baseline(seeded=False),
            "best_table": Baseline(seeded=False),
        }

    def figures(self) -> dict[str, Figure]:
        return {
            "wins_by_event": MetricsFigure(
                tuple(f"wins_{event.name}" for event in EVENTS),
                "Share of votes won",
                "How often the board adopted the CEO's option, among the episodes in which the "
                "event came up.",
            )
        }

    def make(self, site: Site, task: str | None = None) -> Boardroom:
        from rltrials.environments.boardsim.env import Boardroom

        scorer: pitches.Scorer = pitches.tfidf
        if self.pitch_scorer == "minilm":
            scorer = partial(pitches.minilm, MINILM.fetched(site))
        return Boardroom(self, scorer, probing=self.probe and task is not None)

    def baseline(self, name: str, site: Site) -> Policy:
        from rltrials.environments.boardsim.baselines import RULES, RandomChoice, Scripted

        return RandomChoice() if name == "random" else Scripted(RULES[name])
