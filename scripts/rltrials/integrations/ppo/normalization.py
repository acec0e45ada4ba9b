"""The arithmetic of Stable-Baselines3's VecNormalize, for several runs at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_CLIP = 10.0
_EPSILON = 1e-8


@dataclass
class RunningMeanStd:
    """A running mean and variance, merged batch by batch."""

    mean: Any = 0.0
    variance: Any = 1.0
    count: Any = 1e-4

    def update(self, batch: np.ndarray, stacked: bool = False) -> None:
        """If `stacked`, the batch is (run, sample, ...), and the fields are (run, 1, ...)."""
        axis = int(stacked)
        deviations = batch - np.asarray(self.mean)
        total = self.count + batch.shape[axis]
        shift = deviations.sum(axis, keepdims=stacked) / total
        squares = (deviations * deviations).sum(axis, keepdims=stacked)
        self.mean = self.mean + shift
        self.variance = (self.variance * self.count + squares) / total - shift * shift
        self.count = total

    def update_in_turn(self, batches: np.ndarray) -> np.ndarray:
        """Stacked, with batches of (run, step, sample). Returns the variance after each step."""
        deviations = batches - self.mean[:, :, None]
        totals = self.count + batches.shape[2] * np.arange(1, batches.shape[1] + 1)
        shifts = deviations.sum(2).cumsum(1) / totals
        squares = self.variance * self.count + (deviations * deviations).sum(2).cumsum(1)
        variances = squares / totals - shifts * shifts
        self.mean = self.mean + shifts[:, -1:]
        self.variance, self.count = variances[:, -1:], totals[:, -1:]
        return variances

    @property
    def deviation(self) -> Any:
        return np.sqrt(self.variance + _EPSILON)

    def scale(self, values: np.ndarray) -> np.ndarray:
        scaled = values / self.deviation
        return np.minimum(np.maximum(scaled, -_CLIP), _CLIP).astype(np.float32)

    def standardize(self, values: np.ndarray) -> np.ndarray:
        return self.scale(values - np.asarray(self.mean))

    @classmethod
    def stack(cls, each: Sequence[Self]) -> Self:
        means = np.array([moments.mean for moments in each])[:, None]
        variances = np.array([moments.variance for moments in each])[:, None]
        counts = np.array([moments.count for moments in each])
        return cls(means, variances, counts.reshape(-1, *[1] * (means.ndim - 1)))

    def of_run(self, run: int) -> Self:
        return type(self)(self.mean[run, 0], self.variance[run, 0], self.count[run].item())

    def to_json(self) -> dict[str, Any]:
        """The fields, as numbers and lists."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(np.array(fields["mean"]), np.array(fields["variance"]), fields["count"])
