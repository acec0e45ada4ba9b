"""How much a difference between arms depends on which questions were asked."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rltrials.analysis.design import Design
from rltrials.analysis.scores import ScoreTable
from rltrials.errors import UserError

IMAGINED = 4
"""Groups of questions that a test of fixed models adds to the spread, half won by each side."""


def unpaired(episodes: ScoreTable, metric: str, arms: Collection[str]) -> str:
    """Why these arms' means are not over the same questions, if they are not.

    A model whose wrong answers got no score would be judged on its right ones alone.
    """
    frame = episodes.of(metric)
    frame = frame[frame.arm.isin(list(arms))]
    kinds = frame.value.isna().groupby([frame.task, frame.episode]).nunique()
    if not (count := int((kinds > 1).sum())):
        return ""
    return (
        f"On {count:,} of the {len(kinds):,} questions, {metric} has a score for some answers and "
        "None for others, so the means are not comparable. Give an answer that cannot be read a "
        "score, such as 0."
    )


@dataclass(frozen=True)
class QuestionSpread:
    questions: int
    groups: int
    variance: float
    """Of the mean difference, had other questions been drawn."""
    df: float
    reach: float = 0
    """The most that the arms could differ by on one question, by the scores that were seen."""
    share: float = 0
    """What one group of questions weighs in the mean."""

    def alone(self, bound: float = 0) -> Self:
        """For fixed models, which have no seeds to add to it, given the size of a claim's bound.

        Models that seldom disagree show too little spread. Imagined questions make up for that, as
        in Agresti and Min (2005). And at the bound they must disagree often enough to be there.
        """
        least = bound * max(self.reach - bound, 0) * self.share
        imagined = IMAGINED * (self.reach * self.share) ** 2
        return replace(self, variance=max(self.variance, least) + imagined)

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
        spread = cls._clustered(table, metric, episodes.keys.task.nunique())
        if table.empty:
            return spread
        # Where all scores are one, the next is taken to be a pass or a fail.
        reach = (frame.value.max() - frame.value.min() or 1) * sum(
            w for w in weights.values() if w > 0
        )
        return replace(spread, reach=float(reach))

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
        variance, share = float((residuals**2).sum()), float((sizes**2).sum() / tasks**2)
        return cls(len(table), len(sizes), variance, max(effective - 1, 1.0), share=share)
