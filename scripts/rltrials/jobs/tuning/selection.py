"""How trials are scored, and which one wins."""

from collections.abc import Sequence
from statistics import fmean

from rltrials.errors import UserError
from rltrials.storage.runs import BestTrial, TaskResult, TrialRecord
from rltrials.study.search import Search


def trial_score(search: Search, played: Sequence[TaskResult]) -> float | None:
    """The mean over tasks, unless one of them has no score."""
    scores = [score for entry in played if (score := entry.scores[search.metric]) is not None]
    return fmean(scores) if scores and len(scores) == len(played) else None


def best_trial(search: Search) -> BestTrial:
    if not (best := best_of(search.results(), search.lower_is_better)):
        raise UserError(
            f"No trial of {search.arm} has a score on {search.metric}: see "
            f"{search.files([0])[0]}. If they diverged, narrow the space."
        )
    return best


def best_of(trials: Sequence[TrialRecord], lower_is_better: bool) -> BestTrial | None:
    scored = [
        BestTrial(number=trial.number, values=trial.values, score=trial.score)
        for trial in trials
        if trial.score is not None
    ]
    return (min if lower_is_better else max)(scored, key=lambda trial: trial.score, default=None)
