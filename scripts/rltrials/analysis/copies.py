"""A copy is no evidence: runs that are the same run count once."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from rltrials.analysis.design import Design, RunName
from rltrials.analysis.scores import ArmScores, ScoreTable
from rltrials.study.same_runs import is_telling, shared

Arms = Mapping[str, ArmScores]


def counting_once(runs: Arms, design: Design) -> Design:
    """The design without the seeds that repeat another.

    Where whole seeds are not what is repeated, the claims on those arms get no verdict.
    """
    groups = [*design.same_runs, *_in_tables(runs, design)]
    repeats = {name: _repeats(name, arm, groups, design) for name, arm in runs.items()}
    repeats = {name: own for name, own in repeats.items() if own}
    # We gave a baseline its seeds, whereas one run of an arm may be one draw of many.
    constants = [
        name
        for name, own in repeats.items()
        if len(own) == len(runs[name].seeds) - 1
        and (name in design.analysis.deterministic or design.is_played_baseline(name))
    ]
    kept = [
        [(arm, seed, task) for arm, seed, task in group if seed not in repeats.get(arm, ())]
        for group in groups
    ]
    twice = dict(_within_arms(kept))
    linked = list(filter(design.is_played_baseline, twice))
    entangled = [([arm], reason) for arm, reason in twice.items() if arm not in linked]
    return replace(
        design,
        same_runs=groups,
        linked=linked,
        repeats=repeats,
        constants={
            metric: [*design.constants.get(metric, ()), *constants] for metric in design.metrics
        },
        entangled=[*entangled, *_across_arms(runs, groups)],
    )


def same_with(runs: Arms, further: Arms, design: Design) -> Iterator[list[RunName]]:
    """The seeds of a table that have the same scores, and a further metric that gives them away."""
    for group in _in_tables(further, design):
        rows = {run: runs[run[0]].seeds.index(run[1]) for run in group if run[2] is None}
        yield from shared({run: [runs[run[0]].values[row].tobytes()] for run, row in rows.items()})


def same_on(runs: Arms, tasks: Collection[str], design: Design) -> Iterator[str]:
    """Why arms that differ on other tasks cannot be compared on these, if so."""
    groups = [
        [run for run in group if run[0] in runs and run[2] in tasks] for group in design.same_runs
    ]
    return (reason for _, reason in _across_arms(runs, groups))


def without_repeats(rows: ScoreTable, design: Design) -> ScoreTable:
    for arm, seeds in design.repeats.items():
        rows = rows.keep((rows.keys.arm != arm) | ~rows.keys.seed.isin(list(seeds)))
    return rows


def _in_tables(runs: Arms, design: Design) -> Iterator[list[RunName]]:
    """Of runs that were made elsewhere, only the scores are known."""
    curves: dict[RunName, list[np.ndarray]] = {}
    for name, arm in runs.items():
        if arm.constant or not design.was_run_elsewhere(name):
            continue
        for row, seed in enumerate(arm.seeds):
            own = [
                np.where(arm.failed[row, column] & (steps == steps[-1]), np.nan, scores[row])
                for column, (steps, scores) in enumerate(arm.task_curves)
            ]
            curves[name, seed, None] = own
            if design.independent_tasks and len(own) > 1:
                curves |= {(name, seed, t): [c] for t, c in zip(arm.tasks, own, strict=True)}
    for group in shared({run: [np.concatenate(own).tobytes()] for run, own in curves.items()}):
        values = [curve.tolist() for curve in curves[group[0]]]
        # On one task of many, honest runs do sit on the same odd score, such as a normalised 0.
        plateau = len({*values[0]}) < 3 and len({task for *_, task in group}) == 1 and group[0][2]
        if not plateau and is_telling(*values):
            yield group


def _repeats(
    name: str, arm: ArmScores, groups: Sequence[Sequence[RunName]], design: Design
) -> dict[str, str]:
    """For each seed that is a copy, the first seed that it equals on every task."""
    marks = defaultdict(list)
    for number, group in enumerate(groups):
        for seed, task in (run[1:] for run in group if run[0] == name):
            marks[seed].append((number, task))
    declared = [(-1, None)] if name in design.analysis.deterministic else []
    same = shared(
        {
            seed: [
                (mark, arm.values[row].tobytes(), arm.failed[row].tobytes())
                for mark in marks[seed] + declared
            ]
            for row, seed in enumerate(arm.seeds)
        }
    )
    return {seed: first for first, *others in same for seed in others}


def _within_arms(groups: Sequence[Sequence[RunName]]) -> Iterator[tuple[str, str]]:
    for group in groups:
        first: dict[str, RunName] = {}
        for run in group:
            if (earlier := first.setdefault(run[0], run)) != run:
                (arm, seed, task), (_, other, other_task) = earlier, run
                yield (
                    arm,
                    f"Seed {seed} of {arm} on {task} and seed {other} on {other_task} are the "
                    "same run. Check that the task and the seed reach the learner.",
                )
                break


def _across_arms(
    runs: Arms, groups: Sequence[Sequence[RunName]]
) -> Iterator[tuple[list[str], str]]:
    """Arms may share some runs, where a setting seldom comes into play."""
    common: dict[tuple[str, str], dict[str, set[str]]] = {}
    for group in groups:
        for a, b in combinations(sorted({arm for arm, _, _ in group}), 2):
            seeds = common.setdefault((a, b), {a: set(), b: set()})
            for arm, seed, _ in group:
                if arm in seeds:
                    seeds[arm].add(seed)
    for (a, b), seeds in common.items():
        # A seed that failed in either arm cannot show that they differ.
        lost = {str(seed) for name in (a, b) for seed in runs[name].failed_seeds}
        for name, other in ((a, b), (b, a)):
            theirs = {row.tobytes() for row in runs[other].final}
            own = zip(runs[name].seeds, runs[name].final, strict=True)
            if (finished := [(seed, row) for seed, row in own if seed not in lost]) and all(
                seed in seeds[name] and row.tobytes() in theirs for seed, row in finished
            ):
                yield (
                    [a, b],
                    f"{a} and {b} have the same runs, so their difference did nothing.",
                )
                break
