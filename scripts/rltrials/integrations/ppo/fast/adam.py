"""Adam in one kernel call."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import torch
from torch.optim.adam import adam


class FusedAdam:
    """What Stable-Baselines3 uses of `torch.optim.Adam(fused=True)`, with its epsilon.

    Not an `Optimizer`, since making one imports torch's compiler, which takes as long as
    importing torch itself.
    """

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float, eps: float = 1e-5) -> None:
        self._weights = list(parameters)
        self.param_groups = [{"lr": lr, "eps": eps}]

    @cached_property
    def _state(self) -> dict[str, list[torch.Tensor]]:
        """Made on first use: a policy builds its optimiser before it moves to its device."""
        return {
            "exp_avgs": [torch.zeros_like(weight) for weight in self._weights],
            "exp_avg_sqs": [torch.zeros_like(weight) for weight in self._weights],
            "state_steps": [weight.new_zeros(()) for weight in self._weights],
        }

    def zero_grad(self) -> None:
        for weight in self._weights:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        gradients: list[Any] = [weight.grad for weight in self._weights]
        arguments: dict[str, Any] = {**self._state, **self.param_groups[0]}
        adam(
            self._weights,
            gradients,
            max_exp_avg_sqs=[],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            maximize=False,
            **arguments,
        )

    def state_dict(self) -> dict[str, list[torch.Tensor]]:
        return self._state

    def load_state_dict(self, state: dict[str, list[torch.Tensor]], strict: bool = True) -> None:
        """Stable-Baselines3 passes `strict` to all that is not an `Optimizer`."""
        for name, tensors in self._state.items():
            for ours, saved in zip(tensors, state[name], strict=strict):
                ours.copy_(saved)
