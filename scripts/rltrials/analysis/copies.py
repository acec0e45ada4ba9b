"""A copy is no evidence: runs that are the same run count once."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from rltrials.analysis.design import Design, RunName
from rltrials.analysis.scores import ArmScores, ScoreTable, run_name
from rltrials.study.same_runs import is_telling, shared
from rltrials.words import named

Arms = Mapping[str, ArmScores]


def counting_once(runs: Arms, design: Design) -> Design:
    """The design without the seeds that repeat another.

    Tasks with seeds of their own lose single runs. Elsewhere, if whole seeds are not what is
    repeated, the claims on those arms get no verdict.
    """
    groups = [*design.same_runs, *_in_tables(runs, design)]
    repeats = {name: _repeats(name, arm, groups, design) for name, arm in runs.items()}
    repeats = {name: own for name, own in repeats.items() if own}
    # We gave a baseline its seeds, whereas one run of an arm may be one draw of many.
    constants = [
        name
        for name, own in repeats.items()
        if len(own) == sum(len(it) - 1 for it in runs[name].own_seeds or [runs[name].seeds])
        and (name in design.analysis.deterministic or design.is_played_baseline(name))
    ]

    def counts(arm: str, seed: str, task: str | None) -> bool:
        if runs[arm].own_seeds:
            return task is not None and run_name(seed, task) not in repeats.get(arm, ())
        return seed not in repeats.get(arm, ())

    kept = [[run for run in group if counts(*run)] for group in groups]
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

    def each(name: str, seed: str) -> list[RunName]:
        if not runs[name].own_seeds:
            return [(name, seed, None)]
        row, arm = further[name].seeds.index(seed), further[name]
        tasks = zip(arm.tasks, arm.task_seeds, strict=True)
        return [(name, seeds[row], task) for task, seeds in tasks if row < len(seeds)]

    def scores(name: str, seed: str, task: str | None) -> tuple[str | None, bytes]:
        arm = runs[name] if task is None else runs[name].on_task(task)
        return task, arm.values[arm.seeds.index(seed)].tobytes()

    for group in _in_tables(further, design):
        whole = (run for name, seed, task in group if task is None for run in each(name, seed))
        yield from shared({run: [scores(*run)] for run in whole})


def same_on(runs: Arms, tasks: Collection[str], design: Design) -> Iterator[str]:
    """Why arms that differ on other tasks cannot be compared on these, if so."""
    groups = [
        [run for run in group if run[0] in runs and run[2] in tasks] for group in design.same_runs
    ]
    return (reason for _, reason in _across_arms(runs, groups))


def without_repeats(rows: ScoreTable, design: Design) -> ScoreTable:
    for arm, seeds in design.repeats.items():
        keys, names = rows.keys, list(seeds)
        repeated = keys.seed.isin(names) | run_name(keys.seed, keys.task).isin(names)
        rows = rows.keep((keys.arm != arm) | ~repeated)
    return rows


def _in_tables(runs: Arms, design: Design) -> Iterator[list[RunName]]:
    """Of runs that were made elsewhere, only the scores are known."""
    curves: dict[RunName, list[np.ndarray]] = {}
    for name, arm in runs.items():
        if arm.constant or not design.was_run_elsewhere(name):
            continue
        for row, seed in enumerate(arm.seeds):
            own: dict[RunName, np.ndarray] = {
                (name, arm.task_seeds[column][row], arm.tasks[column]): np.where(
                    arm.failed[row, column] & (steps == steps[-1]), np.nan, scores[row]
                )
                for column, (steps, scores) in enumerate(arm.task_curves)
                if row < len(scores)
            }
            if len(own) > 1 or not arm.own_seeds:
                curves[name, seed, None] = list(own.values())
            if design.independent_tasks and len(arm.tasks) > 1:
                curves |= {run: [curve] for run, curve in own.items()}
    for group in shared({run: [np.concatenate(own).tobytes()] for run, own in curves.items()}):
        values = [curve.tolist() for curve in curves[group[0]]]
        # On one task of many, honest runs do sit on the same odd score, such as a normalised 0.
        plateau = len({*values[0]}) < 3 and len({task for *_, task in group}) == 1 and group[0][2]
        if not plateau and is_telling(*values):
            yield group


def _repeats(
    name: str, arm: ArmScores, groups: Sequence[Sequence[RunName]], design: Design
) -> dict[str, str]:
    if not arm.own_seeds:
        return _repeated_seeds(name, arm, groups, design)
    repeats: dict[str, str] = {}
    for task, seeds in zip(arm.tasks, arm.own_seeds, strict=True):
        in_row = dict(zip(arm.seeds, seeds, strict=False))
        here = [
            [(a, s if t else in_row.get(s, ""), task) for a, s, t in group if t in (task, None)]
            for group in groups
        ]
        own = _repeated_seeds(name, arm.on_task(task), here, design)
        repeats |= {run_name(seed, task): run_name(first, task) for seed, first in own.items()}
    return repeats


def _repeated_seeds(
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
                    f"Seed {seed} of {named(arm)} on {named(task)} and seed {other} on "
                    f"{named(other_task)} are the same run. Check that the task and the seed reach "
                    "the learner.",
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
        lost = {runs[n].seeds[row] for n in (a, b) for row in np.nonzero(runs[n].failed)[0]}
        for name, other in ((a, b), (b, a)):
            theirs = {row.tobytes() for row in runs[other].final}
            ours = runs[name]
            finished = [row for row in range(ours.fewest) if ours.seeds[row] not in lost]
            if finished and all(
                seeds[name] & {ours.seeds[row], *(own[row] for own in ours.own_seeds)}
                and ours.final[row].tobytes() in theirs
                for row in finished
            ):
                yield (
                    [a, b],
                    f"{named(a)} and {named(b)} have the same runs, so their difference did "
                    "nothing.",
                )
                break
