"""The results of an analysis, which are in memory until they are saved."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from rltrials.analysis.design import Design
from rltrials.analysis.scores import ScoreTable
from rltrials.errors import UserError
from rltrials.storage.paths import SummaryPaths
from rltrials.storage.runs import RUN_FAILED, TASK_HELD_OUT
from rltrials.storage.stats import Stats


@dataclass(frozen=True)
class Analysed:
    design: Design
    stats: Stats
    rows: ScoreTable
    final_episodes: ScoreTable | None
    notes: Sequence[str]
    """On how the scores were read. They name an option, so they are for the caller alone."""
    files = None

    def scores(self) -> pd.DataFrame:
        """In the form of scores.csv, where the episodes of one step are averaged."""
        keys = self.rows.keys.rename(columns={"failed": RUN_FAILED})
        table = keys.drop(columns=["where", "episode", "further"], errors="ignore")
        table = table.join(self.rows.values)
        table = table.groupby(["arm", "seed", "task", "step"], sort=False, as_index=False).mean()
        if held_out := {(a, t) for a, own in self.design.held_out.by_arm.items() for t in own}:
            runs = zip(table.arm, table.task, strict=True)
            table[TASK_HELD_OUT] = [int(run in held_out) for run in runs]
        if RUN_FAILED in table:
            table[RUN_FAILED] = (table.pop(RUN_FAILED) > 0).astype(int)
        return table

    def episodes(self) -> pd.DataFrame:
        if not (episodes := self.final_episodes):
            raise UserError("These scores do not number their episodes. Use `scores`.")
        return episodes.keys[["arm", "seed", "task", "episode"]].join(episodes.values)

    def write(self, target: SummaryPaths, command: Sequence[str] = (), draw: bool = True) -> None:
        from rltrials.report.without_plan import write_analysis

        write_analysis(target, self.design, self.stats, command, draw)
