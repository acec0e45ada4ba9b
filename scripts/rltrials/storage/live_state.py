"""What a run is doing now, for those who watch: `live.json` and `screen.png` in its folder."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rltrials.errors import UserError
from rltrials.storage.files import atomic
from rltrials.storage.paths import RunPaths
from rltrials.storage.records import Record


@dataclass(frozen=True)
class LiveState:
    """What `live_state(with_screen)` returns, if an environment that `make` gives has that method.

    The learners `ppo` and `sb3` call it now and then, for the dashboard, trackers and alerts.
    """

    facts: dict[str, Any]
    """Of one moment of an episode, by name. The dashboard shows the first six."""
    reached: set[tuple[str, str]]
    """The kind and name of what training episodes have reached, such as `("room", "attic")`."""
    screen: Any = None
    """An RGB array."""


class LiveRecord(Record):
    """A run's `live.json`."""

    step: int
    facts: dict[str, Any]
    reached: dict[str, dict[str, int]]
    """By kind and name, the step that first showed each."""


def write_live_state(run: RunPaths, step: int, state: LiveState) -> None:
    reached = latest_live_state(run).reached
    for kind, name in sorted(state.reached):
        reached.setdefault(kind, {}).setdefault(name, step)
    if state.screen is not None:
        from PIL import Image

        with atomic(run.screen) as scratch:
            Image.fromarray(state.screen).save(scratch, "PNG")
    LiveRecord(step=step, facts=state.facts, reached=reached).write(run.live_state)


def latest_live_state(run: RunPaths) -> LiveRecord:
    """An empty one stands in for a file that is absent or unreadable, as no result needs it."""
    with suppress(UserError, OSError):
        return LiveRecord.read(run.live_state)
    return LiveRecord(step=0, facts={}, reached={})
