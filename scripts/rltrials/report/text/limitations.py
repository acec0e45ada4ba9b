"""What a study did not test, for a reader from outside."""

from collections.abc import Iterator
from itertools import combinations

from rltrials.analysis.design import Design
from rltrials.storage.stats import Stats
from rltrials.study.grid import Grid
from rltrials.words import listing, plural

MAX_NAMED = 4
"""More pairs that no hypothesis compares are only counted."""


def limitations(design: Design, stats: Stats, grid: Grid | None) -> list[str]:
    """An analysis of scores from elsewhere has no grid."""
    tested = [_pairs(design, stats), _metrics(design, stats), _reach(design, stats, grid)]
    parts = [*(tested if stats.comparisons else ()), _tasks(stats), _origin(design, grid)]
    return [text for part in parts if (text := " ".join(part))]


def _pairs(design: Design, stats: Stats) -> Iterator[str]:
    if not design.hypotheses:
        return
    involved = [name for name in stats.arms if any(name in it.weights for it in stats.comparisons)]
    compared = {frozenset(entry.weights) for entry in stats.comparisons}
    pairs = [
        f"{stats.label(a)} with {stats.label(b)}"
        for a, b in combinations(involved, 2)
        if frozenset((a, b)) not in compared and not {a, b} <= {*stats.baselines} - {*design.fixed}
    ]
    if absent := [stats.label(name) for name in stats.arms if name not in involved]:
        yield f"No hypothesis involves the {plural(len(absent), 'arm')} {listing(absent, 'or')}."
    if len(pairs) > MAX_NAMED:
        yield f"No hypothesis directly compares {pairs[0]}, or {len(pairs) - 1} other pairs."
    elif pairs:
        yield f"No hypothesis directly compares {listing(pairs, 'or')}."
    if absent or pairs:
        yield "The tables and figures put them side by side, but that is no verdict."


def _metrics(design: Design, stats: Stats) -> Iterator[str]:
    tested = dict.fromkeys(entry.metric for entry in stats.comparisons)
    if stats.metrics.keys() - tested.keys():
        yield f"No metric was tested other than {listing(map(design.in_words, tested))}."


def _reach(design: Design, stats: Stats, grid: Grid | None) -> Iterator[str]:
    if stats.only_fixed:
        yield (
            "A verdict extends to new questions of the same kind. It holds for these models, and "
            "not for the methods that made them, which another training run could rank otherwise."
        )
    elif design.analysis.over_questions:
        reach = (
            "A verdict extends to new seeds and to new questions of the same kind, but not to "
            "other kinds of question."
        )
        if any(entry.step_ratio for entry in stats.comparisons):
            reach += " A claim of speed extends to new seeds alone."
        yield reach
    elif grid and grid.every_arm().keys() - design.sources.keys():
        played = "questions that were asked" if grid.questions() else "episodes that were played"
        yield f"A verdict extends to new seeds, but holds only for the evaluation {played}."
    else:
        yield "A verdict extends to new seeds, but not to other ways of scoring a run."


def _tasks(stats: Stats) -> Iterator[str]:
    if len(stats.tasks) == 1:
        yield "The scores say nothing of other tasks."
        return
    yield f"The scores cover {len(stats.tasks)} tasks, and say nothing of others."
    judged = {task for entry in stats.comparisons for task in entry.tasks}
    if judged and (others := [stats.task_label(it) for it in stats.tasks if it not in judged]):
        named = f"{len(others)} of them" if len(others) > MAX_NAMED else listing(others, "or")
        yield f"No verdict covers {named}."
    if any(len(entry.tasks) > 1 for entry in stats.comparisons):
        yield "A verdict is about all of its tasks together, and need not hold on each."


def _origin(design: Design, grid: Grid | None) -> Iterator[str]:
    if grid is None:
        yield (
            "These scores were made elsewhere. Nothing here shows that the arms were "
            "trained and scored alike, or that no run was left out."
        )
        return
    if not grid.budgets():
        yield "Other prompts and settings could change the results."
        return
    yield "Other budgets and settings could change the results."
    if grid.searches:
        yield "Tuning covered only the listed settings."
    elif grid.arms:
        yield "The study tuned no arm."
    if design.sources:
        yield (
            f"The scores of {listing(map(design.label, design.sources))} were taken from logs, and "
            "were not checked by an evaluation here."
        )
