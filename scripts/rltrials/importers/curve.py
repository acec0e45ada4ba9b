"""What every reader gives: the scores of one run on one task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltrials.errors import UserError, abridged, suggest
from rltrials.importers.patterns import EXAMPLE

Array = NDArray[Any]
MAX_LISTED_KEYS = 40


@dataclass(frozen=True)
class Curve:
    """The arrays have an entry for each point, in the order of the steps. A step may repeat."""

    names: Mapping[str, str]
    """Its `arm`, `seed` and `task`, as far as they are known. A constant's seed is blank."""
    steps: Array
    """Whole numbers, all 0 if the log has none."""
    values: Array
    """NaN where there is no value."""
    where: Array
    """The file, and the line if it has lines."""
    episodes: Array | None = None
    """Each point's episode, as text, if the log numbers them."""
    failed: Array | None = None
    """From a column `run_failed`."""
    final_episodes: "Curve | None" = None
    """The episodes behind the last point, if the log holds them apart from its scores."""
    run_per_task: bool = False
    """The log shows that the run trained on this task alone."""
    has_steps: bool = True
    held_out: bool = False
    """From a column `task_held_out`."""
    by_question: bool = False
    """Its episodes are questions. Without a seed, it is a fixed model's."""

    @classmethod
    def of(
        cls,
        names: Mapping[str, str],
        steps: ArrayLike,
        values: ArrayLike,
        where: str | Sequence[str] | Array,
        **more: Any,
    ) -> Self:
        """From points in any order."""
        steps, values = np.asarray(steps, dtype=float), np.asarray(values, dtype=float)
        places = np.broadcast_to(np.array(where, dtype=object), steps.shape)
        whole = (steps >= 0) & (steps <= 2**53) & (steps == np.floor(steps))
        if not whole.all():
            raise UserError(
                f"{places[~whole][0]}: the step must be a whole number, 0 or more. "
                "Fix or remove the row."
            )
        curve = cls(names, steps.astype(np.int64), values, places, **more)
        # Ties are ordered by value, so that no mean depends on the order of the rows.
        return curve.take(np.lexsort((values, steps)))

    @property
    def has_failed(self) -> bool:
        return self.failed is not None and bool(self.failed.any())

    @property
    def failed_since(self) -> float:
        return np.inf if self.failed is None else min(self.steps[self.failed], default=np.inf)

    def take(self, points: Array) -> Self:
        """Some of the points, by a mask or by their indices."""
        arrays: dict[str, Any] = {
            name: each[points] for name, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        return replace(self, **arrays)

    @property
    def run(self) -> tuple[str, str, str]:
        return self.names.get("arm", ""), self.names.get("seed", ""), self.names.get("task", "")

    def __str__(self) -> str:
        arm, seed, task = self.run
        name = arm + (f" seed {seed}" if seed else "") + (f" on {task}" if task else "")
        return name.strip() or "the run"


class MissingKey(UserError):
    """A log lacks the key that was asked for. `logged` lists those that it has."""

    def __init__(self, where: str, key: str, logged: Iterable[str], advice: str = "") -> None:
        self.logged = sorted(set(logged))
        self.advice = advice
        holds = f"It holds {abridged(self.logged, MAX_LISTED_KEYS, ', ')}."
        close = suggest(key, self.logged)
        parts = [
            f"{where}: there is no metric {key!r}.",
            holds if self.logged else "It holds no scores. Finish the run, or move it away.",
            close if close.endswith("?") else "",
            advice if self.logged else "",
        ]
        super().__init__(" ".join(filter(None, parts)))


class MissingNames(UserError):
    """Neither a log nor its path says whose scores it holds."""

    def __init__(self, where: str, roles: Sequence[str], advice: str = "") -> None:
        self.where = where
        super().__init__(
            f"{where}: nothing names the {' and the '.join(roles)}. {advice}If the paths do, "
            f"give a pattern of the form 'runs/{EXAMPLE}'."
        )
