"""What the columns of a study's curves are called, and which view each belongs in."""

import re
from dataclasses import dataclass

from rltrials.watch.dashboard.study_state import StudyState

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
    grid = state.grid
    labels = grid.outline.labels if grid else {}
    recorded = dict.fromkeys(name for run in state.runs for name in run.curve.frame)
    metrics = (name for name in labels if labels[name].metric)
    leading = [grid.plan.metric, *_TOTALS, *metrics] if grid else _TOTALS
    names = dict.fromkeys([*(name for name in leading if name in recorded), *recorded])
    return {name: Column(name, **dict(labels.get(name) or {"label": name})) for name in names}
