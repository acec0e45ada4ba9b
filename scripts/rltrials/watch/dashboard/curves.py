"""Training curves, smoothed into lines and bands, and their final window."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

Frames = Mapping[str, Mapping[int, pd.DataFrame]]
"""By arm and seed, a curve whose index is the step."""
BANDS = ("Range of seeds", "Standard error")


@dataclass(frozen=True)
class Lines:
    seeds: pd.DataFrame
    """`arm`, `seed`, `step`, `value`."""
    arms: pd.DataFrame
    """`arm`, `step`, `mean`, `low`, `high`, and the number of `seeds` at that step."""

    @property
    def flat_limits(self) -> tuple[float, float] | None:
        """Limits for an axis around a constant, whose rounding errors would otherwise fill it."""
        low, high = self.seeds["value"].min(), self.seeds["value"].max()
        if not math.isclose(low, high, rel_tol=1e-7):
            return None
        margin = abs(high) / 10 or 1
        return high - margin, high + margin


@dataclass(frozen=True)
class FinalWindow:
    start: float
    end: float
    means: dict[str, dict[int, float]]
    """By arm and seed, over the steps after `start`, up to and with `end`."""


def lines(frames: Frames, column: str, smoothing: float, band: str, points: int) -> Lines | None:
    """Trailing means over the share `smoothing` of the longest run, at about `points` steps.

    A run counts only between its own first and last value, so none is stretched.
    """
    values = {arm: found for arm in frames if (found := _values(frames[arm], column))}
    if not values:
        return None
    longest = max(run.index[-1] for runs in values.values() for run in runs.values())
    # At least the gap between two drawn points, so that thinning averages and never samples.
    width = longest * max(smoothing, 1 / points)
    seeds, arms = [], []
    for arm, runs in values.items():
        steps = _shared_steps(runs, points)
        table = pd.DataFrame({seed: _smoothed(run, width, steps) for seed, run in runs.items()})
        table = table.set_axis(pd.Index(steps, name="step")).dropna(how="all")
        long = table.melt(var_name="seed", ignore_index=False).dropna()
        seeds.append(long.reset_index().assign(arm=arm))
        arms.append(_summary(table, band).reset_index().assign(arm=arm))
    return Lines(pd.concat(seeds, ignore_index=True), pd.concat(arms, ignore_index=True))


def final_window(frames: Frames, column: str, share: float) -> FinalWindow:
    """Each seed's mean over the same steps: the last `share` of those that every arm has recorded.

    An arm with no value yet, and a seed that has not come to the window's end, are left out.
    """
    values = {arm: found for arm in frames if (found := _values(frames[arm], column))}
    end = min((max(run.index[-1] for run in runs.values()) for runs in values.values()), default=0)
    start = end * (1 - share)
    means = {}
    for arm, runs in values.items():
        inside = {
            seed: run[(run.index > start) & (run.index <= end)]
            for seed, run in runs.items()
            if frames[arm][seed].index[-1] >= end
        }
        means[arm] = {seed: run.mean() for seed, run in inside.items() if len(run)}
    return FinalWindow(start, end, means)


def _values(runs: Mapping[int, pd.DataFrame], column: str) -> dict[int, pd.Series]:
    found = {seed: frame[column].dropna() for seed, frame in runs.items() if column in frame}
    return {seed: run for seed, run in found.items() if len(run)}


def _shared_steps(runs: Mapping[int, pd.Series], points: int) -> np.ndarray:
    steps = np.unique(np.concatenate([run.index for run in runs.values()]))
    if len(steps) <= points:
        return steps
    block = math.ceil(len(steps) / points)
    return np.union1d(steps[block - 1 :: block], [run.index[-1] for run in runs.values()])


def _smoothed(run: pd.Series, width: float, steps: np.ndarray) -> np.ndarray:
    own = run.index.to_numpy()
    sums = np.concatenate([[0], np.cumsum(run.to_numpy())])
    after = np.arange(1, len(own) + 1)
    first = np.minimum(np.searchsorted(own, own - width, side="right"), after - 1)
    means = (sums[after] - sums[first]) / (after - first)
    return np.interp(steps, own, means, left=np.nan, right=np.nan)


def _summary(table: pd.DataFrame, band: str) -> pd.DataFrame:
    mean = table.mean(axis="columns")
    if band == BANDS[0]:
        low, high = table.min(axis="columns"), table.max(axis="columns")
    else:
        error = table.sem(axis="columns").fillna(0)
        low, high = mean - error, mean + error
    count = table.count(axis="columns")
    return pd.DataFrame({"mean": mean, "low": low, "high": high, "seeds": count})
