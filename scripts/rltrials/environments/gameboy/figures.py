"""The figures that a study of a game has, beside the standard ones."""

from rltrials.environments.gameboy import episode
from rltrials.environments.gameboy.spec import Spec
from rltrials.figures.kinds import ChecklistFigure, Figure, MapFigure, MetricsFigure, RaceFigure


def game_figures(spec: Spec, max_steps: int) -> dict[str, Figure]:
    """Less those that the spec has no squares, flags or milestones for."""
    figures: dict[str, Figure] = {}
    if {"x", "y"} <= spec.variables.keys():
        figures["visited_tiles"] = MapFigure(
            "tiles",
            "The squares that the final policies stood on, over all seeds and evaluation episodes. "
            "Each box is a map, as far as any arm saw it, the most visited first.",
        )
    if spec.flags:
        figures["flag_checklist"] = ChecklistFigure(
            "flags",
            tuple(spec.flags),
            "Episodes that gained the flag (%)",
            "How often the final policies gained each flag, over all seeds and evaluation "
            "episodes. A flag that the start state already holds cannot be gained.",
        )
    if times := {f"steps_to_{name}": name.replace("_", " ") for name in spec.milestones}:
        figures["milestone_race"] = RaceFigure(
            times,
            "The share of the final policies' evaluation episodes, over all seeds, that had "
            "reached each milestone by each step.",
        )
        caption = f"Steps to each milestone. One not reached counts as {max_steps:,}."
        figures["milestones"] = MetricsFigure(tuple(times), "Steps", caption)
    terms = tuple(f"reward_{term}" for term in episode.terms(spec))
    caption = "Each reward term's sum over an episode of the final policies."
    return figures | {"reward_terms": MetricsFigure(terms, "Reward", caption)}
