"""What the columns of a study's curves are called, and which view each belongs in."""

import re
from dataclasses import dataclass

from rltrials.figures.curve import CurveFigure
from rltrials.monitoring.dashboard.study_state import StudyState
from rltrials.plan.grid import Grid

# A term of the reward, or what one role earned. `reward_sd` is the spread of the whole.
_TERM = re.compile(r"reward_(?!sd$).+|.+_reward")
_TOTALS = ("return", "reward")


@dataclass(frozen=True)
class Column:
    name: str
    label: str
    note: str = ""
    metric: bool = False
    """The environment measures it in each episode."""

    @property
    def term(self) -> bool:
        return bool(_TERM.fullmatch(self.name))


def columns(state: StudyState) -> dict[str, Column]:
    """All that any run has recorded, the plan's metric or else the reward first."""
    grid = state.study.grid if state.study else None
    task = state.runs[0].key.task if state.runs else None
    recorded = dict.fromkeys(name for run in state.runs for name in run.curve.frame)
    leading = [grid.plan.metric, *_TOTALS, *grid.metrics] if grid else _TOTALS
    names = dict.fromkeys([*(name for name in leading if name in recorded), *recorded])
    return {name: _column(name, grid, task) for name in names}


def _column(name: str, grid: Grid | None, task: str | None) -> Column:
    if grid is None:
        return Column(name, name)
    if metric := grid.metrics.get(name):
        notes = ["Lower is better."] * metric.lower_is_better
        if metric.censored_at is not None:
            notes.append("Only episodes that got there count.")
        arms = (arm for arm in grid.trained_arms() if arm.task == task)
        first, *others = [arm.environment.scoring(name) for arm in arms] or [{}]
        if any(other != first for other in others):
            notes.append("Each arm is measured in its own environment, and these differ.")
        return Column(name, metric.label, " ".join(notes), metric=True)
    for figure in grid.figures().values():
        if isinstance(figure, CurveFigure) and figure.column == name:
            return Column(name, figure.label, figure.caption)
    return Column(name, name)
