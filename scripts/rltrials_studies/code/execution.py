"""What a run in the sandbox gave. The code under test can write its own reply, so trust none."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from rltrials_studies.code.values import decode

Stop = Literal["cpu", "memory", "output", "wall", "crash"]


@dataclass(frozen=True)
class Outcome:
    """One call's plain value, or else why there is none."""

    value: Any = None
    error: str | None = None


@dataclass(frozen=True)
class Execution:
    loaded: bool
    """The code compiled, ran to its end, and defined the function."""
    outcomes: tuple[Outcome, ...]
    """One for each call. Calls that were not reached have the reason as their error."""
    stop: Stop | None
    """What cut the run short."""
    cpu_seconds: float


def read_reply(reply: bytes, calls: int, stop: Stop | None, cpu_seconds: float) -> Execution:
    """`reply` has a line for loading and one for each call; `stop` is a limit known to be hit."""
    steps: list[Outcome] = []
    for line in reply.split(b"\n")[:-1][: calls + 1]:
        step = _read_line(line)
        if not isinstance(step, Outcome):
            stop = stop or step
            break
        steps.append(step)
    if steps and steps[0].error is not None:
        return Execution(False, (steps[0],) * calls, stop, cpu_seconds)
    if len(steps) <= calls:
        stop = stop or "crash"
    unreached = [Outcome(error=f"stopped: {stop}")] * (calls - len(steps[1:]))
    return Execution(bool(steps), (*steps[1:], *unreached), stop, cpu_seconds)


def _read_line(line: bytes) -> Outcome | Stop:
    with suppress(ValueError, TypeError, RecursionError):
        match json.loads(line):
            case ["value", encoded]:
                return Outcome(decode(encoded))
            case ["error", str(message)]:
                return Outcome(error=message)
            case ["memory"]:
                return "memory"
    return "crash"
