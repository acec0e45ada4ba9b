"""Gradient clipping, and torch's Adam or RMSprop, for rows of weights that each have their own."""

from collections.abc import Sequence

import numpy as np

from rltrials.integrations.ppo.backend import Array, Backend

WEIGHTS, SQUARES, MEANS = range(3)
"""The rows of a run's parameters: the weights, and the running moments of their gradients."""
_BETA1, _BETA2, _ALPHA = 0.9, 0.999, 0.99


class Optimizer:
    def __init__(
        self,
        parameters: Array,
        adam: bool,
        max_norms: Sequence[float] | None,
        backend: Backend,
        epsilon: float = 1e-5,
    ) -> None:
        """`parameters` is (row, run, weight), and is changed in place."""
        self._parameters, self._adam, self._backend = parameters, adam, backend
        self._max_norms = backend.column(max_norms) if max_norms else None
        self._epsilon = epsilon
        self.gradients = backend.zeros(*parameters.shape[1:])

    def step(self, rates: Sequence[float], counts: Sequence[int], going: np.ndarray) -> None:
        """Each going run takes the step that has this number. The gradients are used up."""
        xp, gradients = self._backend.xp, self.gradients
        weights, squares, means = self._parameters
        if not going.all():
            gradients[self._backend.array(~going)] = 0
        factors = np.array(list(map(self._factors, rates, counts, going)), np.float32)
        beta1, share, beta2, ratio, epsilon, rate = self._backend.array(factors.T[:, :, None])
        if self._max_norms is not None:
            norms = xp.sqrt(gradients[:, None] @ gradients[:, :, None])[:, 0]
            share = share * self._max_norms / xp.maximum(norms + 1e-6, self._max_norms)
        gradients *= share
        if self._adam:
            means *= beta1
            means += gradients
        else:
            means[:] = gradients
        gradients *= gradients
        gradients *= ratio
        squares *= beta2
        squares += gradients
        steps = xp.sqrt(squares, out=gradients)
        steps += epsilon
        xp.divide(means, steps, out=steps)
        steps *= rate
        weights -= steps

    def _factors(self, rate: float, count: int, going: bool) -> tuple[float, ...]:
        """Adam's corrections of bias are folded in, which saves passes over the weights."""
        if not going:
            return 1, 0, 1, 0, 1, 0
        if not self._adam:
            return 0, 1, _ALPHA, 1 - _ALPHA, self._epsilon, rate
        share, root = 1 - _BETA1, (1 - _BETA2**count) ** 0.5
        rate *= root / (1 - _BETA1**count)
        return _BETA1, share, _BETA2, (1 - _BETA2) / share**2, self._epsilon * root, rate
