"""One arithmetic for two kinds of array: NumPy's on the CPU, and torch's on any other device.

NumPy's calls cost a fraction of torch's. It also multiplies a stack one matrix at a time, so a
run's bits do not depend on the others. For that, the run is the first axis of whatever is summed.
"""

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

Array = Any
"""A NumPy array on the CPU, and otherwise a tensor."""

VECTOR_FLOATS = 16
"""In a cache line, and in the widest vector register."""


class Backend:
    def __init__(self, device: str) -> None:
        self.device = device

    @property
    def xp(self) -> Any:
        """The module whose functions take its arrays."""
        return np if self.device == "cpu" else torch

    def zeros(self, *shape: int) -> Array:
        if self.xp is torch:
            return torch.zeros(shape, dtype=torch.float32, device=self.device)
        size = math.prod(shape)
        memory = np.zeros(size + VECTOR_FLOATS, np.float32)
        start = -memory.ctypes.data // memory.itemsize % VECTOR_FLOATS
        return memory[start : start + size].reshape(shape)

    def array(self, values: np.ndarray | torch.Tensor) -> Array:
        """Without a copy, if they are here already."""
        return to_numpy(values) if self.xp is np else torch.as_tensor(values, device=self.device)

    def column(self, values: Any) -> Array:
        """A number for each run, as (run, 1)."""
        return self.array(np.array(values, np.float32)[:, None])


def to_numpy(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()


def use_threads(count: int) -> None:
    """For the products of torch and of NumPy, whose order of sums may depend on it."""
    torch.set_num_threads(count)
    _blas().limit(limits=count)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
