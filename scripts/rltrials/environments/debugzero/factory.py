"""Makes DebugZero's episodes, metrics and baseline."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from rltrials.api.component import Baseline, Policy, Recipe, Site
from rltrials.api.environment import Metric, TextEnvironment
from rltrials.environments.code.sandbox import Sandbox
from rltrials.environments.code.settings import Part, TaskBank
from rltrials.environments.debugzero import metrics
from rltrials.environments.debugzero.settings import DebugZeroSettings
from rltrials.errors import UserError
from rltrials.figures.base import Figure

if TYPE_CHECKING:
    from rltrials.environments.debugzero.env import BugSet, DebugZeroEnv
    from rltrials.environments.debugzero.prompts import Form


class DebugZero(DebugZeroSettings, TextEnvironment):
    """One model proposes bugs and fixes them, and is scored on functions that it has not seen."""

    presentation = ("proposer_share", "pool_share", "pool_size", "trials", "focus")
    payment = ("penalty",)

    kind: Literal["debugzero"] = "debugzero"

    def recipes(self) -> list[Recipe]:
        return [self.bank]

    def tasks(self) -> list[str]:
        return ["held_out"]

    def metrics(self) -> dict[str, Metric]:
        return metrics.metrics(sorted(self.bank.parts()["held_out"]))

    def figures(self) -> dict[str, Figure]:
        return metrics.figures(sorted(self.bank.parts()["held_out"]))

    def baselines(self) -> dict[str, Baseline]:
        plays = "It makes one of the mutations that fit the code, at random."
        return {"random_edit": Baseline(seeded=True, description=plays)}

    def check(self, site: Site) -> None:
        Sandbox().close()

    def make(self, site: Site, task: str | None = None) -> DebugZeroEnv:
        from rltrials.environments.debugzero.evaluation_env import EvaluationEnv
        from rltrials.environments.debugzero.selfplay_env import SelfPlayEnv

        # For training too, so that a bank with nothing to evaluate is refused before it starts.
        held_out = _bug_set(self.bank, site, "held_out", self.answer)
        if task is not None:
            return EvaluationEnv(held_out, self, self.metrics())
        return SelfPlayEnv(_bug_set(self.bank, site, "training", self.answer), self)

    def baseline(self, name: str, site: Site) -> Policy:
        from rltrials.environments.debugzero.baselines import RandomEdit

        return RandomEdit()


@lru_cache(maxsize=4)  # An evaluation makes dozens of environments.
def _bug_set(bank: TaskBank, site: Site, part: Part, form: Form) -> BugSet:
    from rltrials.environments.debugzero.env import BugSet

    bug_set = BugSet(bank.load(site, part), form)
    if not bug_set.bugs:
        raise UserError(
            f"No {part} function of {bank.functions} has a bug that a hidden case finds. "
            "Add functions with comparisons, arithmetic or loops, and hidden cases for them."
        )
    return bug_set
