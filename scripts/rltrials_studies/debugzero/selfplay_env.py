"""Training episodes: fix one bug, or propose one and see how often it is fixed."""

from typing import Any

from rltrials import Answer, Prompt
from rltrials_studies.debugzero.bug_set import BugSet
from rltrials_studies.debugzero.curriculum import Curriculum
from rltrials_studies.debugzero.edits import canonical_or_none, family_of
from rltrials_studies.debugzero.env import DebugZeroEnv, Turn
from rltrials_studies.debugzero.prompts import PROPOSER, CodePrompt
from rltrials_studies.debugzero.settings import DebugZeroSettings
from rltrials_studies.debugzero.verifier import VERIFIER, Bug


class SelfPlayEnv(DebugZeroEnv):
    def __init__(self, bug_set: BugSet, settings: DebugZeroSettings) -> None:
        super().__init__(bug_set, settings)
        self.curriculum = Curriculum(settings.focus, settings.pool_size)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"curriculum": self.curriculum.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> Prompt:
        prompt = super().load_state_dict(state)
        # Afterwards, since replaying a proposal has recorded it a second time.
        self.curriculum.load_state_dict(state["curriculum"])
        return prompt

    def _draw(self, seed: int) -> tuple[Bug, bool]:
        role, source = self.np_random.random(2)
        proposing = bool(role < self._settings.proposer_share)
        from_pool = not proposing and source < self._settings.pool_share and self.curriculum.pool
        bugs = self.curriculum.pool if from_pool else self._bug_set.bugs
        return self.curriculum.draw(bugs, self.np_random), proposing

    def _first_prompt(self) -> CodePrompt:
        if self._proposing:
            return self._bug_set.to_propose(self._bug, paid_later=True)
        return self._bug_set.to_solve(self._bug)

    def _answer(self, prompt: CodePrompt, answer: Answer) -> Turn:
        written = prompt.read(answer.text)
        if prompt.role == PROPOSER:
            return self._propose(written)
        return self._try(prompt, written) if self._proposing else self._solve(written)

    def _solve(self, written: str | None) -> Turn:
        verdict = VERIFIER.repair(self._task, self._bug, written)
        logged = {
            "solve_rate": verdict == "solved",
            "unchanged_rate": verdict == "unchanged",
            "near_miss_rate": verdict == "near_miss",
            "from_pool": self._bug.proposed,
        }
        info = {"valid": verdict != "syntax_error", "logged": logged}
        return None, self._settings.solver_reward(verdict), info

    def _propose(self, written: str | None) -> Turn:
        # A choice is one of the bank's bugs, which needs no guard against sabotage.
        chosen = self._settings.answer == "choice" and written is not None
        verdict = "valid" if chosen else VERIFIER.proposal(self._task, written)
        bug = None
        if verdict == "valid" and (code := canonical_or_none(written or "")):
            bug = Bug(self._task.name, code, family_of(self._task.code, code), proposed=True)
            self.curriculum.keep(bug)
        if self._settings.answer != "choice":  # A choice cannot fail, and no family is asked for.
            self.curriculum.record(self._task.name, self._bug.family, bug)
        info = {"valid": verdict != "syntax_error", "logged": {"valid_rate": bug is not None}}
        if bug is None:
            return None, 0.0, info
        self._proposal, self._solved = bug, 0
        return self._bug_set.to_solve(bug, optional=True, repeats=self._settings.trials), 0.0, info

    def _try(self, prompt: CodePrompt, written: str | None) -> Turn:
        """One of the solver's trials, which set the proposer's reward and train nothing."""
        self._solved += VERIFIER.repair(self._task, self._proposal, written) == "solved"
        trials = len(self._answers) - 1
        if trials < self._settings.trials:
            return prompt, 0.0, {}
        rate = self._solved / trials
        # Hard but not hopeless earns most, as in Absolute Zero (Zhao et al. 2025). Among choices
        # the repair is always on offer, so no bug is hopeless.
        paid = {PROPOSER: 1 - rate if rate > 0 or self._settings.answer == "choice" else 0.0}
        return None, 0.0, {"paid": paid, "logged": {"proposal_solve_rate": rate}}
