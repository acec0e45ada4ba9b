"""The `reinforce` block of a plan."""

from typing import Annotated

from pydantic import Field

from rltrials.api.settings.base import Settings
from rltrials.api.settings.types import Count, NonNegative, Share


class ReinforceSettings(Settings):
    learning_rate: NonNegative = 0.1
    """The step size. At 0 the policy stays uniform, which makes a control arm."""
    baseline_decay: Annotated[Share, Field(lt=1)] = 0.9
    """The weight of the past in the moving average of returns."""
    n_steps: Count = 300
    """Steps in one row of the training curve. It has no effect on what is learned."""

    @property
    def stride(self) -> int:
        return self.n_steps
