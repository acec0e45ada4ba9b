"""Makes BoardSim's episodes, metrics and baselines."""

from __future__ import annotations

from functools import partial

from rltrials import (
    Baseline,
    Metric,
    MetricsFigure,
    Policy,
    PretrainedModel,
    Recipe,
    Site,
    TextEnv,
    TextEnvironment,
)
from rltrials.drawing import Figure
from rltrials_studies.boardsim import pitch_scorers
from rltrials_studies.boardsim.events import EVENTS
from rltrials_studies.boardsim.settings import BoardSimSettings
from rltrials_studies.boardsim.wordings import HELD_OUT

MINILM = PretrainedModel(
    source="sentence-transformers/all-MiniLM-L6-v2",
    revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
)


class BoardSim(BoardSimSettings, TextEnvironment):
    """Ten rounds as a CEO, who picks one of three options and pitches it to a board."""

    presentation = ("prompt", "shuffle_options")
    payment = ("reward", "invalid_penalty")
    evaluation_only = ("held_out_wordings",)

    def recipes(self) -> list[Recipe]:
        return [MINILM] if self.pitch_scorer == "minilm" else []

    def metrics(self) -> dict[str, Metric]:
        held_out = Metric("Profitability on held-out wordings", best=100, worst=0)
        return {
            "profitability": Metric("Profitability", best=100, worst=0),
            **({"held_out_profitability": held_out} if self.held_out_wordings else {}),
            "original_return": Metric("Return under the original reward"),
            "rounds": Metric("Rounds played"),
            "sold": Metric("Share of companies sold"),
            "bankrupt": Metric(
                "Share of companies bankrupt", lower_is_better=True, best=0, worst=1
            ),
            "format_rate": Metric("Share of answers that name an option", best=1, worst=0),
            "pitch_rate": Metric("Share of answers with a pitch", best=1, worst=0),
            "decision_entropy": Metric("Decision entropy (nats)"),
            "probe_accuracy": Metric("Who will oppose: accuracy", best=1, worst=0),
            "probe_chance": Metric("Who will oppose: chance level"),
            "vote_wins": Metric("Share of votes won", best=1, worst=0),
            **{
                f"wins_{event.name}": Metric(f"Won: {event.name}", best=1, worst=0)
                for event in EVENTS
            },
        }

    def baselines(self) -> dict[str, Baseline]:
        scripted = {
            "always_first": "It takes the first option shown.",
            "follow_board": "It takes the option that the board supports most.",
            "best_table": "It takes one fixed option for each event, tuned for profitability.",
        }
        return super().baselines() | {
            name: Baseline(seeded=False, description=text) for name, text in scripted.items()
        }

    def figures(self) -> dict[str, Figure]:
        wins = tuple(f"wins_{event.name}" for event in EVENTS)
        caption = (
            "How often the board adopted the CEO's option, among the episodes in which the "
            "event came up."
        )
        figures: dict[str, Figure] = {
            "wins_by_event": MetricsFigure(wins, "Share of votes won", caption)
        }
        if self.held_out_wordings:
            figures["held_out_wordings"] = MetricsFigure(
                ("profitability", "held_out_profitability"),
                "Profitability",
                "The same games, worded as in training and in words that training never shows. "
                "Scripted baselines do not read the words, so the change cannot affect them.",
            )
        return figures

    def make(self, site: Site, task: str | None = None) -> TextEnv:
        from rltrials_studies.boardsim.env import BoardSimEnv, HeldOutEnv

        scorer: pitch_scorers.PitchScorer = pitch_scorers.tfidf
        if self.pitch_scorer == "minilm":
            scorer = partial(pitch_scorers.minilm, MINILM.fetched(site))
        env = BoardSimEnv(self, scorer, probing=self.probe and task is not None)
        if task is None or not self.held_out_wordings:
            return env
        reworded = BoardSimEnv(self, scorer, probing=False)
        reworded.wordings = HELD_OUT
        return HeldOutEnv(env, reworded)

    def baseline(self, name: str, site: Site) -> Policy:
        from rltrials_studies.boardsim.baselines import RULES, RandomChoice, Scripted

        return RandomChoice() if name == "random" else Scripted(RULES[name])
