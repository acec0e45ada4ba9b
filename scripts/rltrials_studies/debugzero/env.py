"""The episodes of evaluation and of self-play, and the curriculum that outlives the latter."""

import copy
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from rltrials import Answer, Prompt, TextEnv, UserError
from rltrials_studies.debugzero import metrics
from rltrials_studies.debugzero.bug_set import BugSet
from rltrials_studies.debugzero.edits import canonical_or_none, family_of
from rltrials_studies.debugzero.prompts import PROPOSER, SOLVER, CodePrompt
from rltrials_studies.debugzero.settings import DebugZeroSettings
from rltrials_studies.debugzero.verifier import VERIFIER, Bug

Turn = tuple[CodePrompt | None, float, dict[str, Any]]
_OVER = Prompt("The episode has ended.")


class DebugZeroEnv(TextEnv):
    """Subclasses rebind their episode's attributes and never alter them, so a copy is a branch."""

    def __init__(self, bug_set: BugSet, settings: DebugZeroSettings) -> None:
        self._bug_set, self._settings = bug_set, settings
        self._prompt: CodePrompt | None = None
        self._open = True
        VERIFIER.hold()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Prompt, dict[str, Any]]:
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        super().reset(seed=seed)
        return self._begin(*self._draw(seed)), {}

    def step(self, action: Answer) -> tuple[Prompt, float, bool, bool, dict[str, Any]]:
        if self._prompt is None:
            raise RuntimeError("The episode has ended; call reset().")
        if action.skipped and not self._prompt.optional:
            raise UserError(
                "DebugZero needs whole answers, and this one stops after quoting a line. "
                "Take `train_on: choice` out of the learner."
            )
        self._answers += (action,)
        self._prompt, reward, info = self._answer(self._prompt, action)
        return self._prompt or _OVER, reward, self._prompt is None, False, info

    def branch(self) -> Self:
        VERIFIER.hold()
        return copy.copy(self)

    def close(self) -> None:
        if self._open:
            self._open = False
            VERIFIER.release()

    def state_dict(self) -> dict[str, Any]:
        # Not the seed: what it drew depends on a curriculum that has moved on since.
        answers = [dict(vars(answer)) for answer in self._answers]
        return {"bug": dict(vars(self._bug)), "proposing": self._proposing, "answers": answers}

    def load_state_dict(self, state: dict[str, Any]) -> Prompt:
        prompt: Prompt = self._begin(Bug(**state["bug"]), state["proposing"])
        for answer in state["answers"]:
            prompt = self.step(Answer(**answer))[0]
        return prompt

    def _begin(self, bug: Bug, proposing: bool) -> CodePrompt:
        self._bug, self._proposing = bug, proposing
        self._task = self._bug_set.tasks[bug.function]
        self._answers: tuple[Answer, ...] = ()
        self._prompt = self._first_prompt()
        return self._prompt

    @abstractmethod
    def _draw(self, seed: int) -> tuple[Bug, bool]:
        """The episode's bug, and whether the proposer is asked for one like it."""

    @abstractmethod
    def _first_prompt(self) -> CodePrompt: ...

    @abstractmethod
    def _answer(self, prompt: CodePrompt, answer: Answer) -> Turn:
        """The next prompt, if there is one, the reward and the info."""


BLOCK = 3
"""Episodes in a row on one function, whose prompts start alike. The first asks the proposer too."""


class EvaluationEnv(DebugZeroEnv):
    """Fix a held-out bug, and now and then propose one in the same function.

    Consecutive seeds go round the functions, and through each one's bugs without repeats.
    """

    def __init__(
        self,
        bug_set: BugSet,
        settings: DebugZeroSettings,
        metric_names: Iterable[str],
        functions: Sequence[str],
    ) -> None:
        super().__init__(bug_set, settings)
        self._metrics = dict.fromkeys(metric_names)
        self._functions = functions

    def _draw(self, seed: int) -> tuple[Bug, bool]:
        size = self._settings.episodes_per_function or BLOCK
        block, place = divmod(seed, size)
        lap, index = divmod(block, len(self._functions))
        bugs = [bug for bug in self._bug_set.bugs if bug.function == self._functions[index]]
        order = np.random.default_rng(index).permutation(len(bugs))
        proposing = place == 0 and "proposals_valid" in self._metrics
        return bugs[order[(lap * size + place) % len(bugs)]], proposing

    def _first_prompt(self) -> CodePrompt:
        self._transcript: dict[str, dict[str, str]] = {}
        return self._bug_set.to_solve(self._bug)

    def _answer(self, prompt: CodePrompt, answer: Answer) -> Turn:
        written = prompt.read(answer.text)
        if prompt.role != SOLVER:
            if not answer.skipped:
                self._note(prompt, answer, VERIFIER.proposal(self._task, written))
            return None, 0.0, self._result()
        verdict = VERIFIER.repair(self._task, self._bug, written)
        self._note(prompt, answer, verdict)
        reward = self._settings.solver_reward(verdict)
        if self._proposing:
            return self._bug_set.to_propose(self._bug, optional=True), reward, {}
        return None, reward, self._result()

    def _note(self, prompt: CodePrompt, answer: Answer, verdict: str) -> None:
        turn = {"prompt": prompt.user, "answer": answer.text, "verdict": verdict}
        if prompt.code not in prompt.user:  # With a choice, the prompt does not show the bug.
            turn["code"] = prompt.code
        self._transcript = {**self._transcript, prompt.role: turn}

    def _result(self) -> dict[str, Any]:
        verdicts = {role: turn["verdict"] for role, turn in self._transcript.items()}
        details = {"function": self._bug.function, "family": self._bug.family, **self._transcript}
        scores = metrics.score(self._bug, verdicts)
        return {"metrics": {name: scores.get(name) for name in self._metrics}, "details": details}


class SelfPlayEnv(DebugZeroEnv):
    """Fix one bug, or propose one and see how often it is fixed."""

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


MEMORY = 0.95
"""What is left of the proposer's record after each further answer, so that old faults fade."""
NEUTRAL = 0.5


class Curriculum:
    """The pool of proposals, and the proposer's record."""

    def __init__(self, focus: float, pool_size: int) -> None:
        self._focus = focus
        self._pool_size = pool_size
        self.pool: list[Bug] = []
        self._by_function: dict[str, float] = {}
        self._by_family: dict[str, float] = {}
        """Moving rates of success."""

    def record(self, function: str, family: str, bug: Bug | None) -> None:
        """Note the valid bug, if any, that came of asking for one of `family` in `function`."""
        for rates, key, success in (
            (self._by_function, function, bug is not None),
            (self._by_family, family, bug is not None and bug.family == family),
        ):
            rates[key] = MEMORY * rates.get(key, NEUTRAL) + (1 - MEMORY) * success

    def keep(self, bug: Bug) -> None:
        if bug not in self.pool:
            self.pool = [*self.pool, bug][-self._pool_size :]

    def draw(self, bugs: Sequence[Bug], generator: np.random.Generator) -> Bug:
        """Functions are equally likely however many bugs they have, until weakness tips it."""
        counts = Counter(bug.function for bug in bugs)
        weights = np.array([self._weight(bug) / counts[bug.function] for bug in bugs])
        return bugs[generator.choice(len(bugs), p=weights / weights.sum())]

    def state_dict(self) -> dict[str, Any]:
        return {
            "pool": [asdict(bug) for bug in self.pool],
            "by_function": dict(self._by_function),
            "by_family": dict(self._by_family),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.pool = [Bug(**bug) for bug in state["pool"]]
        self._by_function = dict(state["by_function"])
        self._by_family = dict(state["by_family"])

    def _weight(self, bug: Bug) -> float:
        in_function = 1 - self._by_function.get(bug.function, NEUTRAL)
        in_family = 1 - self._by_family.get(bug.family, NEUTRAL)
        return (1 + self._focus * in_function) * (1 + self._focus * in_family)
