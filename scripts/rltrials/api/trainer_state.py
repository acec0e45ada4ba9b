"""What a reward function gets as `trainer_state` where TRL does not train."""

from collections.abc import Sequence


class TrainerState:
    """The progress in transformers' class of this name. A run is one epoch, as under `trl`."""

    num_train_epochs = 1
    is_world_process_zero = is_local_process_zero = True
    log_history: Sequence[dict[str, float]] = ()

    def __init__(self, max_steps: int = 1) -> None:
        self.global_step = 0
        """The optimiser's steps so far."""
        self.told_budget = False
        """If so, a longer run would have been rewarded otherwise, and cannot go on from this."""
        self._max_steps = max_steps

    @property
    def max_steps(self) -> int:
        self.told_budget = True
        return self._max_steps

    @property
    def epoch(self) -> float:
        return self.global_step / self.max_steps
