"""`environment: {kind: debugzero}` in a plan."""

from typing import Annotated, Literal

from pydantic import Field

from rltrials import Count, NonNegative, Share
from rltrials_studies.code.settings import CodeTaskSettings


class DebugZeroSettings(CodeTaskSettings):
    answer: Literal["line", "function", "choice"] = "line"
    """An answer quotes one line and rewrites it, writes the whole function, or is a choice among
    the function's bodies after each edit that fits. Then the proposer chooses a bug of the bank."""
    proposer_share: Annotated[Share, Field(lt=1)] = 0.33
    """The share of training episodes that ask for a bug. At 0 only the bank is trained on."""
    pool_share: Share = 0.5
    """The share of the solver's tasks that are proposals, once there are any."""
    pool_size: Count = 64
    """How many of the newest valid proposals are kept."""
    trials: Annotated[Count, Field(ge=2)] = 8
    """The solver's attempts at a valid proposal, whose solve rate sets the proposer's reward."""
    focus: NonNegative = 2.0
    """Extra weight of a function or a family in which the proposer always fails to write a bug.
    It has no effect with `answer: choice`."""
    penalty: NonNegative = 0.1
    """What a failed repair costs unless it is a small edit. One that passes earns 1."""

    def solver_reward(self, verdict: str) -> float:
        return {"solved": 1.0, "near_miss": 0.0}.get(verdict, -self.penalty)
