"""Makes DebugZero's episodes, metrics and baselines."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from rltrials import Baseline, Metric, Policy, Recipe, Site, TextEnvironment, UserError
from rltrials.drawing import Figure
from rltrials_studies.code.sandbox import Sandbox
from rltrials_studies.code.settings import Part, TaskBank
from rltrials_studies.debugzero import metrics
from rltrials_studies.debugzero.settings import DebugZeroSettings

if TYPE_CHECKING:
    from rltrials_studies.debugzero.bug_set import BugSet
    from rltrials_studies.debugzero.env import DebugZeroEnv
    from rltrials_studies.debugzero.prompts import Form

_BASELINES = {
    "random_edit": "It makes one of the mutations that fit the code, at random.",
    "counting_rule": "It makes the change of tokens that most often fixed a training bug.",
    "test_guided_search": "It runs every mutation, and takes one that passes most visible cases.",
}


class DebugZero(DebugZeroSettings, TextEnvironment):
    """One model proposes bugs and fixes them, and is scored on functions that it has not seen."""

    presentation = ("proposer_share", "pool_share", "pool_size", "trials", "focus")
    payment = ("penalty",)

    kind: Literal["debugzero"] = "debugzero"

    def recipes(self) -> list[Recipe]:
        return [self.bank]

    def metrics(self) -> dict[str, Metric]:
        return metrics.metrics(self._rates, sorted(self.bank.parts()["held_out"]))

    def figures(self) -> dict[str, Figure]:
        return metrics.figures(self._rates, sorted(self.bank.parts()["held_out"]))

    def baselines(self) -> dict[str, Baseline]:
        return {name: Baseline(seeded=True, description=text) for name, text in _BASELINES.items()}

    def unused_settings(self) -> dict[str, str]:
        if not self.proposer_share:
            keys = ("pool_share", "pool_size", "trials", "focus")
            return dict.fromkeys(keys, "it needs a `proposer_share` above 0")
        return {"focus": "it needs bugs that are written"} if self.answer == "choice" else {}

    def check(self, site: Site) -> None:
        Sandbox().close()

    def make(self, site: Site, task: str | None = None) -> DebugZeroEnv:
        from rltrials_studies.debugzero.env import EvaluationEnv, SelfPlayEnv

        # For training too, so that a bank with nothing to evaluate is refused before it starts.
        held_out = self._bugs(site, "held_out")
        functions = list(dict.fromkeys(bug.function for bug in held_out.bugs))
        if self.episodes_per_function:
            functions = list(dict.fromkeys(self.evaluated_functions(functions)))
        if task is not None:
            return EvaluationEnv(held_out, self, self.metrics(), functions)
        return SelfPlayEnv(self._bugs(site, "training"), self)

    def baseline(self, name: str, site: Site) -> Policy:
        from rltrials_studies.debugzero import baselines

        if name == "counting_rule":
            return baselines.CountingRule(self._bugs(site, "training"))
        if name == "test_guided_search":
            return baselines.GuidedSearch(self._bugs(site, "held_out"))
        return baselines.RandomEdit()

    @property
    def needs_constraint(self) -> bool:
        return self.answer == "choice"

    @property
    def _rates(self) -> list[str]:
        # A choice always parses and changes the code, and the proposer's is always a valid bug.
        return ["pass_rate"] if self.answer == "choice" else list(metrics.RATES)

    def _bugs(self, site: Site, part: Part) -> BugSet:
        return _bug_set(self.bank, site, part, self.answer)


@lru_cache(maxsize=4)  # An evaluation makes dozens of environments.
def _bug_set(bank: TaskBank, site: Site, part: Part, form: Form) -> BugSet:
    from rltrials_studies.debugzero.bug_set import BugSet

    bug_set = BugSet(bank.load(site, part), form)
    if not bug_set.bugs:
        raise UserError(
            f"No {part} function of {bank.functions} has a bug that a hidden case finds. "
            "Add functions with comparisons, arithmetic or loops, and hidden cases for them."
        )
    return bug_set
