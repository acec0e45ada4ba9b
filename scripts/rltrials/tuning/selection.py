"""How trials are scored, and which one wins."""

from collections.abc import Sequence
from statistics import fmean

from rltrials.errors import UserError
from rltrials.plan.search import Search
from rltrials.storage.runs import BestTrial, TaskResult


def trial_score(search: Search, played: Sequence[TaskResult]) -> float | None:
    """The mean over tasks, unless one of them has no score."""
    scores = [score for entry in played if (score := entry.scores[search.metric]) is not None]
    return fmean(scores) if scores and len(scores) == len(played) else None


def best_trial(search: Search) -> BestTrial:
    scored = [
        BestTrial(number=trial.number, values=trial.values, score=trial.score)
        for trial in search.results()
        if trial.score is not None
    ]
    if not scored:
        raise UserError(
            f"No trial of {search.arm} has a score on {search.metric}: see "
            f"{search.files([0])[0]}. If they diverged, narrow the space."
        )
    return (min if search.lower_is_better else max)(scored, key=lambda trial: trial.score)
