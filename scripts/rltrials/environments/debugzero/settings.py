"""`environment: {kind: debugzero}` in a plan."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from rltrials.api.component import Baseline, Policy, Recipe, Site
from rltrials.api.environment import Environment, Metric
from rltrials.environments.code.sandbox import Sandbox
from rltrials.environments.code.settings import OfBank, Part, TaskBank
from rltrials.environments.debugzero import scores
from rltrials.errors import UserError
from rltrials.figures.base import Figure
from rltrials.settings.types import Count, NonNegative, Share

if TYPE_CHECKING:
    from rltrials.environments.debugzero.judge import Repair
    from rltrials.environments.debugzero.prompts import Form
    from rltrials.environments.debugzero.turns import Turns
    from rltrials.environments.debugzero.workshop import Workshop


class DebugZero(OfBank, Environment):
    """One model proposes bugs and mends them, and is scored on functions that it has not seen."""

    interface: ClassVar[Literal["control", "text"]] = "text"
    presentation = ("proposer_share", "pool_share", "pool_size", "trials", "focus")
    payment = ("penalty",)

    kind: Literal["debugzero"] = "debugzero"
    answer: Literal["line", "function"] = "line"
    """An answer quotes one line and rewrites it, or writes the whole function."""
    proposer_share: Annotated[Share, Field(lt=1)] = 0.33
    """The share of training episodes that ask for a bug. At 0 only the bank is trained on."""
    pool_share: Share = 0.5
    """The share of the solver's tasks that are proposals, once there are any."""
    pool_size: Count = 64
    """How many of the newest valid proposals are kept."""
    trials: Annotated[Count, Field(ge=2)] = 8
    """The solver's attempts at a valid proposal, whose solve rate sets the proposer's pay."""
    focus: NonNegative = 2.0
    """Extra weight of a function or a family in which the proposer always fails."""
    penalty: NonNegative = 0.1
    """What a failed repair costs unless it is a small edit. One that passes earns 1."""

    @property
    def bank(self) -> TaskBank:
        return TaskBank(**self.bank_settings())

    def solver_reward(self, verdict: Repair) -> float:
        return {"solved": 1.0, "near_miss": 0.0}.get(verdict, -self.penalty)

    def recipes(self) -> list[Recipe]:
        return [self.bank]

    def tasks(self) -> list[str]:
        return ["held_out"]

    def metrics(self) -> dict[str, Metric]:
        return scores.metrics(sorted(self.bank.parts()["held_out"]))

    def figures(self) -> dict[str, Figure]:
        return scores.figures(sorted(self.bank.parts()["held_out"]))

    def baselines(self) -> dict[str, Baseline]:
        return {"random_edit": Baseline(seeded=True)}

    def check(self, site: Site) -> None:
        Sandbox().close()

    def make(self, site: Site, task: str | None = None) -> Turns:
        from rltrials.environments.debugzero.exam import Exam
        from rltrials.environments.debugzero.selfplay import SelfPlay

        # For training too, so that a bank with nothing to evaluate is refused before it starts.
        held_out = _workshop(self.bank, site, "held_out", self.answer)
        if task is not None:
            return Exam(held_out, self)
        return SelfPlay(_workshop(self.bank, site, "training", self.answer), self)

    def baseline(self, name: str, site: Site) -> Policy:
        from rltrials.environments.debugzero.baselines import RandomEdit

        return RandomEdit()


@lru_cache(maxsize=4)  # An evaluation makes dozens of environments.
def _workshop(bank: TaskBank, site: Site, part: Part, form: Form) -> Workshop:
    from rltrials.environments.debugzero.workshop import Workshop

    workshop = Workshop(bank.load(site, part), form)
    if not workshop.bugs:
        raise UserError(
            f"No {part} function of {bank.functions} has a bug that a hidden case finds. "
            "Add functions with comparisons, arithmetic or loops, and hidden cases for them."
        )
    return workshop
