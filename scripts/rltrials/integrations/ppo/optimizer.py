"""Gradient clipping, and Adam or RMSprop, for rows of weights that each have their own.

It calls torch's fused kernel directly, since an `Optimizer` would import torch's compiler.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from rltrials.integrations.ppo.backend import Array, Backend

WEIGHTS, SQUARES, MEANS = range(3)
"""The rows of a run's parameters: the weights, and the running moments of their gradients."""
_LONG_AGO = 1e6  # So many steps that Adam corrects no bias. With no momentum, it is then RMSprop.


class Optimizer:
    def __init__(
        self, parameters: Array, counts: Sequence[int], adam: bool, epsilon: float, backend: Backend
    ) -> None:
        """`parameters` is (row, run, weight), and is changed in place. `counts` are past steps."""
        self._backend = backend
        beta1, beta2 = (0.9, 0.999) if adam else (0.0, 0.99)
        self._options: dict[str, Any] = {
            "beta1": beta1,
            "beta2": beta2,
            "eps": epsilon,
            "weight_decay": 0.0,
        }
        self.gradients = backend.zeros(*parameters.shape[1:])
        self._counts = backend.column([count if adam else _LONG_AGO for count in counts])[:, 0]
        weights, squares, means = parameters
        arrays = (weights, self.gradients, means, squares, self._counts)
        self._tensors = list(zip(*map(torch.as_tensor, arrays), strict=True))

    def clip(self, max_norms: Array) -> None:
        """Scale each run's gradient down to at most its norm."""
        xp, gradients = self._backend.xp, self.gradients
        norms = xp.sqrt(gradients[:, None] @ gradients[:, :, None])[:, 0]
        gradients *= max_norms / xp.maximum(norms + 1e-6, max_norms)

    def step(self, rates: Sequence[float | None]) -> None:
        """A run without a rate stays as it is."""
        going = [rate is not None for rate in rates]
        self._counts += 1 if all(going) else self._backend.column(going)[:, 0]
        groups = defaultdict(list)
        for rate, tensors in zip(rates, self._tensors, strict=True):
            if rate is not None:
                groups[rate].append(tensors)
        for rate, group in groups.items():
            weights, gradients, means, squares, steps = zip(*group, strict=True)
            torch._fused_adam_(
                *(weights, gradients, means, squares, (), steps),
                **self._options,
                lr=rate,
                amsgrad=False,
                maximize=False,
            )
