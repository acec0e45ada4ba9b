"""What each action earns. A perfect review earns 1, of clean and of buggy code alike."""

from rltrials_studies.codereview.submissions import MAX_PATCHES, Submission

PHASES = ("comment", "fix", "verdict")
COMMENT, FIX, VERDICT = range(3)
ACTIONS = MAX_PATCHES + 1
"""Action 0 is no comment, no fix, or approval. The others follow the order of the view."""
BEST = (0.3, 0.4, 0.3)
WORST = (-0.1, -0.2, -0.3)
RIGHT_LINE = 0.2


def reward(submission: Submission, phase: int, action: int) -> float:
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
