"""The figures that a study of a game has, beside the standard ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rltrials import MetricsFigure, drawing
from rltrials.drawing import Canvas, EpisodeFigure, Figure, FigureData
from rltrials_studies.gameboy import episode
from rltrials_studies.gameboy.spec import Spec
from rltrials_studies.gameboy.visit_map import VisitMap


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


@dataclass(frozen=True)
class FlagChecklist(EpisodeFigure):
    items: tuple[str, ...]
    """The names of the flags."""

    caption = (
        "How often the final policies gained each flag, over all seeds and evaluation "
        "episodes. A flag that the start state already holds cannot be gained."
    )

    def draw(self, data: FigureData, canvas: Canvas) -> None:
        """A row for each flag and a column for each arm, shaded in the arm's colour."""
        arms = data.arms
        palette = data.styles
        labels = [flag.replace("_", " ") for flag in self.items]
        axes = canvas.rows(labels, 0.18)
        shares = np.array(
            [[_share(data.episodes[name], flag) for name in arms] for flag in self.items]
        )
        columns = zip(arms, shares.T, strict=True)
        cells = np.stack(
            [drawing.heatmap_colours(palette[name], column) for name, column in columns], axis=1
        )
        edges = [np.arange(count + 1) - 0.5 for count in (len(arms), len(labels))]
        axes.pcolormesh(*edges, cells, edgecolors="white", linewidth=0.5)
        size = 7 if len(arms) <= 7 else 6
        for (row, column), share in np.ndenumerate(shares):
            dark = cells[row, column] @ (0.3, 0.59, 0.11) < 0.5
            ink = "white" if dark else "black" if share else "#777777"
            axes.text(column, row, _percent(share), ha="center", va="center", size=size, color=ink)
        names = list(map(data.label, arms))
        upright = len(arms) * (max(map(len, names)) + 1) > 0.7 * canvas.letters
        names = [drawing.wrap(name, max(20, int(len(name) / 1.5))) for name in names]
        axes.set_xticks(
            range(len(arms)), names, rotation=90 if upright else 0, size=size, linespacing=0.9
        )
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        axes.grid(False)
        axes.set_xlabel("Episodes that gained the flag (%)")
        if upright:
            longest = max(len(line) for name in names for line in name.splitlines())
            canvas.grow(0.055 * longest)


def _share(episodes: Sequence[Any], flag: str) -> float:
    gained = [flag in (episode.details or {}).get("flags", {}) for episode in episodes]
    return sum(gained) / len(episodes)


def _percent(share: float) -> str:
    """Rounding makes no rare thing 0, and no common thing 100."""
    return "<1" if 0 < share < 0.01 else str(min(round(100 * share), 100 if share == 1 else 99))


@dataclass(frozen=True)
class MilestoneRace(EpisodeFigure):
    events: Mapping[str, str]
    """A title for each metric that is the time to a milestone."""

    caption = (
        "The share of the final policies' evaluation episodes, over all seeds, that had "
        "reached each milestone by each step."
    )

    def draw(self, data: FigureData, canvas: Canvas) -> None:
        """A panel for each milestone, and in it a rising line for each arm."""
        from matplotlib.ticker import EngFormatter, PercentFormatter

        arms = data.arms
        palette = data.styles
        panels = canvas.panels(list(self.events.values()), share_y=True)
        end = max(each.metrics["length"] or 0 for name in arms for each in data.episodes[name])
        for axes, metric in zip(panels, self.events, strict=True):
            for place, name in enumerate(arms):
                times = [episode.metrics.get(metric) for episode in data.episodes[name]]
                reached = np.sort([time for time in times if time is not None])
                steps = np.unique([0, *reached, end])
                # Staggered, so that arms that lie on one line all show.
                marked = end * (np.arange(2) + (place + 0.5) / len(arms)) / 2
                shares, marked_shares = (
                    np.searchsorted(reached, at, side="right") / len(times)
                    for at in (steps, marked)
                )
                look = palette[name]
                axes.step(steps, shares, where="post", c=look.colour, ls=look.line, lw=1)
                drawing.seed_dots(axes, marked, marked_shares, look)
            axes.set(xlim=(0, end), ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.locator_params(axis="x", nbins=3, integer=True, steps=[1, 2, 5, 10])
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        canvas.name_axes("Episode step", "Episodes that reached it")
        canvas.legend(data.legend(arms))
