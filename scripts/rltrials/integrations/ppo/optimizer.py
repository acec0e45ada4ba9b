"""Gradient clipping, and Adam or RMSprop, for rows of weights that each have their own.

It calls torch's fused kernel directly, since an `Optimizer` would import torch's compiler.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from rltrials.integrations.ppo.backend import Array, Backend

WEIGHTS, SQUARES, MEANS = range(3)
"""The rows of a run's parameters: the weights, and the running moments of their gradients."""
_LONG_AGO = 1e6  # So many steps that Adam corrects no bias. With no momentum, it is then RMSprop.


class Optimizer:
    def __init__(self, parameters: Array, adam: bool, backend: Backend, epsilon: float) -> None:
        """`parameters` is (row, run, weight), and is changed in place."""
        self._adam, self._backend = adam, backend
        beta1, beta2 = (0.9, 0.999) if adam else (0.0, 0.99)
        self._options = {"beta1": beta1, "beta2": beta2, "eps": epsilon, "weight_decay": 0.0}
        self.gradients = backend.zeros(*parameters.shape[1:])
        self._counts = backend.zeros(len(self.gradients)) + _LONG_AGO
        weights, squares, means = parameters
        arrays = (weights, self.gradients, means, squares, self._counts)
        self._tensors = list(zip(*map(torch.as_tensor, arrays), strict=True))

    def clip(self, max_norms: Array) -> None:
        """Scale each run's gradient down to at most its norm."""
        xp, gradients = self._backend.xp, self.gradients
        norms = xp.sqrt(gradients[:, None] @ gradients[:, :, None])[:, 0]
        gradients *= max_norms / xp.maximum(norms + 1e-6, max_norms)

    def step(self, rates: Sequence[float | None], counts: Sequence[int]) -> None:
        """Each run that has a rate takes the step with this number."""
        if self._adam:
            self._counts[:] = self._backend.array(np.array(counts, np.float32))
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
