"""The submissions that are reviewed, and what each action on one earns."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar

from rltrials_studies.code.bank import BankEntry, grade
from rltrials_studies.code.mutations import Edit, edits
from rltrials_studies.code.sandbox import Sandbox

MAX_PATCHES = 31
MAX_BUGS = 6
MAX_REWRITES = 3

T = TypeVar("T")


@dataclass(frozen=True)
class View:
    """All that a reviewer may know. The code and the function's first visible case decide it."""

    code: str
    passes_shown: bool
    patches: tuple[Edit, ...]
    patches_pass_shown: tuple[bool, ...]

    @cached_property
    def comments(self) -> list[tuple[int, str]]:
        """Each line and family of bug that some patch would fix."""
        return list(dict.fromkeys((patch.line, patch.family) for patch in self.patches))


@dataclass(frozen=True)
class Submission:
    view: View
    buggy: bool
    """The code fails a case, visible or hidden."""
    patches_pass: tuple[bool, ...]
    """Whether the code passes every case after each patch."""


@dataclass(frozen=True)
class Versions:
    """The submissions of one function."""

    name: str
    original: Submission
    rewritten: tuple[Submission, ...]
    """Edited as the bugs are, but still passing."""
    buggy: tuple[Submission, ...]

    def chances(self) -> list[tuple[Submission, float]]:
        """Half are buggy for every function, so knowing the function says nothing of the label."""
        clean = [(self.original,), self.rewritten] if self.rewritten else [(self.original,)]
        groups = [(self.buggy, 0.5), *((group, 0.5 / len(clean)) for group in clean)]
        return [(each, share / len(group)) for group, share in groups for each in group]


def patches_for(code: str) -> tuple[Edit, ...]:
    """The one generator of patches. It sees only the submitted code, and so cannot hint."""
    every = edits(code)
    kept = set(_shuffled(every, code)[:MAX_PATCHES])
    return tuple(edit for edit in every if edit in kept)


def versions(sandbox: Sandbox, entry: BankEntry) -> Versions | None:
    """Run every patch of every submission. None if the function cannot be reviewed."""
    task = entry.task
    if not task.visible:
        return None
    passed = cache(lambda code: grade(sandbox, task, code).passed)
    rewrites = _shuffled(entry.harmless, task.name)[:MAX_REWRITES]
    buggy: list[Submission] = []
    for bug in _shuffled(entry.bugs, task.name):
        submission = _submission(bug.edit.apply(task.code), passed)
        # A bug that no patch fixes would put the best return out of reach.
        if submission.buggy and any(submission.patches_pass):
            buggy.append(submission)
        if len(buggy) == MAX_BUGS:
            break
    if not buggy:
        return None
    rewritten = tuple(_submission(edit.apply(task.code), passed) for edit in rewrites)
    return Versions(task.name, _submission(task.code, passed), rewritten, tuple(buggy))


def _submission(code: str, passed: Callable[[str], tuple[bool, ...]]) -> Submission:
    patches = patches_for(code)
    patched = [passed(patch.apply(code)) for patch in patches]
    view = View(code, passed(code)[0], patches, tuple(cases[0] for cases in patched))
    return Submission(view, not all(passed(code)), tuple(map(all, patched)))


def _shuffled(items: Sequence[T], seed: str) -> list[T]:
    return random.Random(seed).sample(items, len(items))


PHASES = ("comment", "fix", "verdict")
COMMENT, FIX, VERDICT = range(3)
ACTIONS = MAX_PATCHES + 1
"""Action 0 is no comment, no fix, or approval. The others follow the order of the view."""
BEST = (0.3, 0.4, 0.3)
WORST = (-0.1, -0.2, -0.3)
RIGHT_LINE = 0.2


def reward(submission: Submission, phase: int, action: int) -> float:
    """A perfect review earns 1, of clean and of buggy code alike."""
    offered = (_comments, _fixes, _verdicts)[phase](submission)
    return offered[action] if action < len(offered) else WORST[phase]


def _comments(submission: Submission) -> list[float]:
    view = submission.view
    if not submission.buggy:
        return [BEST[COMMENT], *[WORST[COMMENT]] * len(view.comments)]
    # A comment is right if such a patch works, whichever edit made the bug.
    pairs = zip(view.patches, submission.patches_pass, strict=True)
    right = {(patch.line, patch.family) for patch, passes in pairs if passes}
    by_line = {line: RIGHT_LINE for line, _ in right}
    return [0.0] + [
        BEST[COMMENT] if comment in right else by_line.get(comment[0], WORST[COMMENT])
        for comment in view.comments
    ]


def _fixes(submission: Submission) -> list[float]:
    leaving, passing = (0.0, BEST[FIX]) if submission.buggy else (BEST[FIX], 0.0)
    return [leaving, *(passing if passes else WORST[FIX] for passes in submission.patches_pass)]


def _verdicts(submission: Submission) -> list[float]:
    return [BEST[VERDICT] if bool(asks) == submission.buggy else WORST[VERDICT] for asks in (0, 1)]
