"""How much a difference between arms depends on which questions were asked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rltrials.analysis.design import Design
from rltrials.analysis.scores import ScoreTable
from rltrials.errors import UserError


@dataclass(frozen=True)
class QuestionSpread:
    questions: int
    groups: int
    variance: float
    """Of the mean difference, had other questions been drawn."""
    df: float

    @classmethod
    def of(
        cls,
        episodes: ScoreTable,
        metric: str,
        weights: Mapping[str, float],
        seeds: Mapping[str, int],
        design: Design,
    ) -> Self:
        """From the final episodes. `seeds` counts those of each arm, failed ones included."""
        frame = episodes.of(metric)
        frame = frame[frame.arm.isin(list(weights))].sort_values("value")
        # A failed run scores the floor on every question alike, which adds no spread.
        ran = frame.groupby(["arm", "task"]).seed.transform("nunique")
        played = np.minimum(ran / frame.arm.map(seeds), 1)
        shares = frame.assign(value=frame.value * frame.arm.map(weights) * played)
        by_arm = shares.groupby(["task", "episode", "arm"]).value.mean().dropna()
        centred = by_arm - by_arm.groupby(["task", "arm"]).transform("mean")
        table = centred.groupby(["task", "episode"]).sum().reset_index()
        table["group"] = [
            design.questions[task][int(episode)]
            for task, episode in zip(table.task, table.episode, strict=True)
        ]
        return cls._clustered(table, metric, episodes.keys.task.nunique())

    @classmethod
    def _clustered(cls, table: pd.DataFrame, metric: str, tasks: int) -> Self:
        """The cluster-robust variance with Bell and McCaffrey's correction (CR2).

        For groups of one size, it is the variance of the groups' means over their number. Unlike
        that, it fits the reported score, in which every question of a task weighs the same.
        """
        if table.empty:  # Every run failed.
            return cls(0, 0, 0.0, 1.0)
        cells = table.groupby(["task", "group"]).value.agg(["sum", "size"])
        counts = cells["size"].groupby("task").transform("sum")
        leverage = cells["size"] / counts
        if len(alone := leverage[leverage == 1]):
            raise UserError(
                f"{metric} has scores on only one group of questions of {alone.index[0][0]}. Add "
                "questions that it applies to, or set `analysis.over: seeds`."
            )
        residuals = (cells["sum"] / (counts * tasks * np.sqrt(1 - leverage))).groupby("group").sum()
        sizes = leverage.groupby("group").sum()
        effective = sizes.sum() ** 2 / (sizes**2).sum()  # Kish's number of groups of one size.
        return cls(len(table), len(sizes), float((residuals**2).sum()), max(effective - 1, 1.0))
