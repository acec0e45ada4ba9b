"""From summed gradients to new weights."""

from typing import Any

import torch

from rltrials.errors import Diverged
from rltrials.integrations.llm.grpo.settings import GRPOSettings
from rltrials.integrations.llm.loading import Model

NO_8_BIT_KERNEL = ("mps",)
"""On these devices, 8-bit AdamW steps a copy of the adapter on the CPU."""


class Optimizer:
    def __init__(self, model: Model, settings: GRPOSettings) -> None:
        self._settings = settings
        self._weights = {name: it for name, it in model.named_parameters() if it.requires_grad}
        adamw: Any = torch.optim.AdamW
        self._stepped = list(self._weights.values())
        self._on_copy = settings.optimizer == "adamw_8bit" and model.device.type in NO_8_BIT_KERNEL
        if self._on_copy:
            self._stepped = [torch.nn.Parameter(it.detach().cpu().clone()) for it in self._stepped]
        if settings.optimizer == "adamw_8bit":
            from bitsandbytes.optim import AdamW8bit

            adamw = AdamW8bit
        self._adamw = adamw(self._stepped, weight_decay=settings.weight_decay)
        # Small gradients vanish in fp16 unless the loss is scaled up. The loss is a sum over
        # tokens, so it starts lower than torch's default, which is made for a mean.
        self._scaler = torch.amp.GradScaler(
            model.device.type, init_scale=16.0, enabled=settings.precision == "fp16"
        )

    def backward(self, loss: torch.Tensor) -> None:
        self._scaler.scale(loss).backward()

    def step(self, divisor: int, learning_rate: float) -> float | None:
        """Apply the gradients. Returns their norm before clipping, or None if no step was made."""
        for weight, copy in self._copies():
            copy.grad, weight.grad = None if weight.grad is None else weight.grad.cpu(), None
        gradients = [it.grad for it in self._stepped if it.grad is not None]
        if not gradients:
            return None
        self._scaler.unscale_(self._adamw)
        for gradient in gradients:
            gradient /= divisor
        norm = torch.nn.utils.clip_grad_norm_(self._stepped, self._settings.max_grad_norm)
        if not norm.isfinite() and not self._scaler.is_enabled():
            raise Diverged("The gradient is no longer finite. Lower learner.learning_rate.")
        self._adamw.param_groups[0]["lr"] = learning_rate
        self._scaler.step(self._adamw)  # Skips a step that overflowed, and then scales less.
        self._scaler.update()
        self._adamw.zero_grad()
        for weight, copy in self._copies():
            weight.data.copy_(copy.data)
        return float(norm) if norm.isfinite() else None

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": {name: weight.detach() for name, weight in self._weights.items()},
            "adamw": self._adamw.state_dict(),
            "scaler": self._scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, weight in self._weights.items():
            weight.data.copy_(state["weights"][name])
        for weight, copy in self._copies():
            copy.data.copy_(weight.data)
        self._adamw.load_state_dict(state["adamw"])
        self._scaler.load_state_dict(state["scaler"])

    def _copies(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        pairs = zip(self._weights.values(), self._stepped, strict=True)
        return list(pairs) if self._on_copy else []
