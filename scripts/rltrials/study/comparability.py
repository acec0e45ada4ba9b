"""Where compared arms are not measured alike: what then gets no verdict, and what one must say."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, lru_cache, partial
from itertools import combinations, permutations
from typing import NamedTuple

from rltrials.errors import UserError, abridged
from rltrials.migration.mistrained import mistrained
from rltrials.plan.arms import Arm
from rltrials.plan.factors import contrast
from rltrials.plan.hypotheses import Hypothesis, all_pairs
from rltrials.plan.snapshots import unlike_curves
from rltrials.study.effects import twins
from rltrials.study.grid import Grid
from rltrials.study.runs import Run

NEGLIGIBLE, DECISIVE = 1.02, 1.1
"""Ratios of the steps that two arms train for."""
# These go to other people's code, which may read them for the reward alone, or for the task.
_OPAQUE = {"options", "wrappers"}
Label = Callable[[str], str]


class Flaw(NamedTuple):
    fact: str
    """A clause about the arms, which reads on from their names."""
    fix: str = ""
    """What would allow a verdict, if the flaw rules one out."""


# Only a study that an earlier release began has such arms.
_SAME = Flaw("do the very same", "Their runs are copies. Make them differ, or take one out.")


def withheld(grid: Grid, label: Label = str) -> dict[str, str]:
    """By hypothesis, why it gets no verdict."""
    return _sentences(grid, label, fatal=True)


def check_hypotheses(grid: Grid) -> None:
    """No compute is spent on a stated hypothesis that no scores could decide."""
    for id, why in withheld(grid).items() if grid.plan.hypotheses else ():
        raise UserError(f"hypothesis {id} could get no verdict, whatever the scores. {why}")


def remarks(grid: Grid, label: Label = str) -> dict[str, str]:
    """By hypothesis, what its verdict says of a difference that the plan asked for."""
    return _sentences(grid, label, fatal=False)


def comparability_warnings(grid: Grid, label: Label = str) -> list[str]:
    """Each sentence once, with all of the arms that it holds for."""
    arms: dict[Flaw, dict[str, None]] = defaultdict(dict)
    for flaws in _flaws(grid).values():
        for flaw, names in flaws.items():
            arms[flaw] |= dict.fromkeys(map(label, names))
    warnings = [
        f"Arms that {flaw.fact} get no verdict against each other ({_named(names)}). {flaw.fix}"
        if flaw.fix
        else f"Some compared arms {flaw.fact} ({_named(names)}). Their verdicts say so."
        for flaw, names in arms.items()
    ]
    environments = (arm.environment for arm in grid.trained_arms())
    data = dict.fromkeys(text for it in environments for text in it.data_warnings())
    return [*_other_sources(grid, label), *data, *warnings]


def _named(names: Collection[str]) -> str:
    return " and ".join(names) if len(names) == 2 else abridged(list(names), 12, ", ")


def _sentences(grid: Grid, label: Label, fatal: bool) -> dict[str, str]:
    sentences = {
        id: [
            f"The arms {_named([*map(label, names)])} {flaw.fact}. {flaw.fix}".strip()
            for flaw, names in flaws.items()
            if bool(flaw.fix) == fatal
        ]
        for id, flaws in _flaws(grid).items()
    }
    return {id: " ".join(own) for id, own in sentences.items() if own}


def _claims(grid: Grid) -> list[Hypothesis]:
    """Without hypotheses, the pairs are in the order that the analysis has them in."""
    counts = grid.seed_counts()
    names = [name for name in grid.arms if name not in grid.fixed]
    names += [*(name for name in grid.imported if counts[name]), *grid.fixed, *grid.baselines]
    pairs = all_pairs({name: counts[name] for name in [*names, *grid.imported]}, grid.fixed)
    return [grid.plan.analysis.as_judged(claim) for claim in grid.plan.hypotheses or pairs]


@lru_cache(maxsize=1)  # A summary asks three times.
def _flaws(grid: Grid) -> dict[str, dict[Flaw, dict[str, None]]]:
    """By hypothesis and flaw, the arms that have it."""
    of_pair = cache(partial(_of_pair, grid))
    same = cache(lambda tasks: set(map(frozenset, twins(grid, tasks=tasks))))
    leaks, faults = _leaks(grid), _old_runs(grid)
    found: dict[str, dict[Flaw, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for claim in _claims(grid):
        metric, names = claim.metric or grid.plan.metric, contrast(claim, grid.plan.cells)
        tasks = tuple(grid.tasks_of(claim))
        pairs = {
            pair: [_SAME] if frozenset(pair) in same(tasks) else of_pair(*pair, metric, tasks)
            for pair in combinations([name for name in names if name in grid.by_task], 2)
        }
        unlike = {pair for pair, flaws in pairs.items() if any(flaw.fix for flaw in flaws)}
        spared = _cancels(names, unlike)
        for pair, flaws in pairs.items():
            for flaw in flaws if _SAME in flaws or not (spared and pair in unlike) else ():
                found[claim.id][flaw] |= dict.fromkeys(pair)
        for name in names:
            if name in leaks:
                new = grid.plan.analysis.over_questions and not claim.faster_than
                found[claim.id][_leaked(leaks[name], new)] |= dict.fromkeys(names)
            if name in faults:
                found[claim.id][faults[name]] |= dict.fromkeys(names)
        for flaw in _unlike_curves(grid, names, tasks) if claim.score == "area" else ():
            found[claim.id][flaw] |= dict.fromkeys(names)
        sizes_count = claim.on_means or claim.by or claim.faster_than
        if sizes_count and len(tasks) > 1 and pooled_raw(grid, metric):
            flaw = Flaw("are judged on raw scores, in which tasks with large numbers weigh most")
            found[claim.id][flaw] |= dict.fromkeys(names)
    return found


def _unlike_curves(grid: Grid, names: Collection[str], tasks: Collection[str]) -> Iterator[Flaw]:
    trained = [grid.on_tasks(name, tasks) for name in names if name in grid.arms]
    trained = [arms for arms in trained if arms[0].trained]
    for arms in zip(*trained, strict=True):
        if unlike := unlike_curves([arm.snapshots for arm in arms]):
            yield Flaw(*unlike)
            return


def _leaks(grid: Grid) -> dict[str, str]:
    """By arm, the test prompts that it, or an arm that it starts from, is trained on."""
    return {
        arm.name: leak
        for arm in grid.trained_arms()
        for each in arm.lineage
        if (leak := arm.environment.test_overlap(each.environment))
    }


def _leaked(where: str, claims_new_questions: bool) -> Flaw:
    fix = (
        f"{where} Take such prompts out of the test file, which retrains nothing. To judge on "
        "these very questions, set `analysis.over: seeds`."
    )
    return Flaw("are tested on prompts that were trained on", fix if claims_new_questions else "")


def _old_runs(grid: Grid) -> dict[str, Flaw]:
    """By arm, the fault of one of its runs, or of a run that it starts from."""
    faults, flaws = dict[str, tuple[str, bool]](), {}
    for run in grid.runs.values():
        each: Run | None = run
        while each and run.arm.name not in faults:
            if found := mistrained(each.arm, each.paths):
                faults[run.arm.name] = found
            each = each.source
    for name, (fault, sure) in faults.items():
        alike = _named({other: None for other in faults if faults[other] == faults[name]})
        fix = f"Delete the runs of {alike}, so that they are trained again."
        flaws[name] = Flaw(f"include runs from a release that {fault}", fix * sure)
    return flaws


def pooled_raw(grid: Grid, metric: str) -> bool:
    """Whether the tasks of a suite may have a metric on different scales."""
    known = grid.metrics.get(metric)
    shared_scale = known and None not in (known.best, known.worst)
    normalized = grid.references and metric == grid.plan.metric
    return len(grid.plan.suite) > 1 and not (shared_scale or normalized)


def _of_pair(grid: Grid, a: str, b: str, metric: str, tasks: Collection[str]) -> list[Flaw]:
    pairs = list(zip(grid.on_tasks(a, tasks), grid.on_tasks(b, tasks), strict=True))
    unasked = (flaw for pair in pairs for flaw in _unasked(grid, *pair))
    return [*_unlike_scoring(pairs, metric), *_unequal_training(grid, pairs), *unasked]


def _unasked(grid: Grid, *pair: Arm) -> Iterator[Flaw]:
    """Defaults that differ, and all but training that sets an arm apart from its untrained self."""
    for arm, other in permutations(pair):
        if not (arm.trained and arm.learner and other.learner):
            continue
        if other.trained:
            if fix := arm.learner.unlike_defaults(other.learner):
                yield Flaw("run one algorithm with different defaults", fix)
        elif other.name in arm.learner.baselines():
            space = search.space if (search := grid.searches.get(arm.name)) else ()
            tuned = {f"learner.{key.partition('.')[0]}" for key in space}
            own, theirs = (it.playing(grid.plan.evaluation) for it in (arm, other))
            if keys := [key for key in own if key in tuned or own[key] != theirs.get(key)]:
                yield Flaw(
                    f"differ in {', '.join(keys)} even before training",
                    "One could win without learning. Give one value to all arms that `hypotheses` "
                    f"compare with {other.name}, or compare each with an arm like it that has "
                    "`learning_rate: 0`.",
                )


def _cancels(weights: Mapping[str, float], unlike: Collection[tuple[str, str]]) -> bool:
    """Whether a contrast compares each arm only with its likes, as that of another factor does."""
    sums = (
        sum(weights[b] for b in weights if (a, b) not in unlike and (b, a) not in unlike)
        for a in weights
    )
    return all(math.isclose(total, 0, abs_tol=1e-9) for total in sums)


def _unlike_scoring(pairs: list[tuple[Arm, Arm]], metric: str) -> Iterator[Flaw]:
    keys = {
        key
        for first, second in pairs
        # Nothing is known of a script's own environment, and the verdict says who scored it.
        if first.environment.is_external() == second.environment.is_external()
        for key in first.environment.unlike(second.environment, metric)
    }
    if not keys:
        return
    fact = f"are scored in environments that differ in {', '.join(sorted(keys))}"
    if not keys <= _OPAQUE:
        yield Flaw(
            fact,
            f"That alone can make their {metric} differ. Score all in one environment. A class of "
            "your own can list harmless settings under `presentation` or `payment`.",
        )
    elif metric in pairs[0][0].environment.metrics():
        yield Flaw(fact)
    else:
        yield Flaw(
            fact,
            f"That alone can make their {metric} differ. Move what is for training to "
            "`training_wrappers`, or judge them on one of the environment's `metrics`.",
        )


def _unequal_training(grid: Grid, pairs: list[tuple[Arm, Arm]]) -> Iterator[Flaw]:
    """A warm start counts with its source. An arm's comparison with that source needs no word."""
    a, b = pairs[0]
    names = [[each.name for each in arm.lineage] for arm in (a, b)]
    if not (a.trained and b.trained) or a.name in names[1] or b.name in names[0]:
        return
    asked = rounded = 1.0
    for pair in pairs:
        least, most = sorted(sum(each.steps for each in arm.lineage) for arm in pair)
        ratio = most / least
        if len({sum(grid.plan.budget_of(n, pair[0].task) for n in own) for own in names}) > 1:
            asked = max(asked, ratio)
        else:
            rounded = max(rounded, ratio)
    if rounded > DECISIVE:
        yield Flaw(
            f"train for numbers of steps that differ by over {DECISIVE - 1:.0%}",
            "Their budget is rounded up to whole updates. Choose one that their updates divide.",
        )
    elif max(asked, rounded) > NEGLIGIBLE:
        warm = ", counting the arms that they start from" if a.source or b.source else ""
        yield Flaw(f"train for different numbers of steps{warm}")


def _other_sources(grid: Grid, label: Label) -> Iterator[str]:
    """A verdict names such arms too."""
    sources = grid.sources()
    if grid.imported and grid.by_task:
        yield (
            f"The scores of {', '.join(map(label, grid.imported))} are taken from files, so the "
            "environment, budget and evaluation behind them may differ from those of the other "
            "arms."
        )
    compared = [contrast(claim, grid.plan.cells) for claim in _claims(grid)] if sources else []
    mixed = (names for names in compared if names.keys() - sources.keys())
    scripts = {
        label(n): None for names in mixed for n in names if sources.get(n) == "self_reported"
    }
    if scripts:
        yield (
            f"The scores of {', '.join(scripts)} are self-reported, and are compared with those of "
            "the locked evaluation. Exploration, wrappers and other episodes alone can make these "
            "differ. To evaluate all alike, give each script a `policy`."
        )
