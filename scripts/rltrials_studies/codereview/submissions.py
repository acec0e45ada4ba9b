"""Code that comes up for review, with all that running its cases revealed."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar

from rltrials_studies.code.bank import BankEntry
from rltrials_studies.code.grading import grade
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
