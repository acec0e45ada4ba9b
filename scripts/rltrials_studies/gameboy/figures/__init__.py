"""The figures that a study of a game has, beside the standard ones."""

from rltrials import MetricsFigure
from rltrials.drawing import Figure
from rltrials_studies.gameboy import episode
from rltrials_studies.gameboy.figures.flag_checklist import FlagChecklist
from rltrials_studies.gameboy.figures.milestone_race import MilestoneRace
from rltrials_studies.gameboy.figures.visit_map import VisitMap
from rltrials_studies.gameboy.spec import Spec


def game_figures(spec: Spec, max_steps: int) -> dict[str, Figure]:
    """Less those that the spec has no squares, flags or milestones for."""
    figures: dict[str, Figure] = {}
    if {"x", "y"} <= spec.variables.keys():
        figures["visited_tiles"] = VisitMap()
    if spec.flags:
        figures["flag_checklist"] = FlagChecklist(tuple(spec.flags))
    if times := {f"steps_to_{name}": name.replace("_", " ") for name in spec.milestones}:
        figures["milestone_race"] = MilestoneRace(times)
        caption = f"Steps to each milestone. One not reached counts as {max_steps:,}."
        figures["milestones"] = MetricsFigure(tuple(times), "Steps", caption)
    terms = tuple(f"reward_{term}" for term in episode.terms(spec))
    caption = "Each reward term's sum over an episode of the final policies."
    return figures | {"reward_terms": MetricsFigure(terms, "Reward", caption)}
