"""What a study's runs have recorded in training, named and ordered for the views."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from rltrials.watch.dashboard.study_state import StudyState, WatchedRun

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
    found = (Column(name, **dict(labels.get(name) or {"label": name})) for name in names)
    given = state.presentation.labels
    return {
        it.name: replace(it, label=given.get(it.name, it.label)) if it.metric else it
        for it in found
    }


def first_steps(runs: Sequence[WatchedRun]) -> dict[tuple[str, str], dict[str, list[int]]]:
    """For each flag, map or the like, by arm, the steps at which its seeds first showed it."""
    found: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for kind, names in run.live.reached.items() if run.live else ():
            for name, step in names.items():
                found[kind, name][run.key.arm].append(step)

    def commonest_first(key: tuple[str, str]) -> tuple[str, int, float]:
        steps = [step for arm in found[key].values() for step in arm]
        return key[0], -len(steps), fmean(steps)

    return {key: dict(found[key]) for key in sorted(found, key=commonest_first)}
