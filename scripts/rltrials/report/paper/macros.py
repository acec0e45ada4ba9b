"""Every result under its name, rounded as in the tables."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from rltrials.analysis.evaluations import fewest_distinct_episodes, final_mean
from rltrials.analysis.sentences import stated_effect
from rltrials.report import effort_tables
from rltrials.report.text.arms import settings
from rltrials.report.text.wording import outcome, tested_effect, trained_arms
from rltrials.report.text_table import Numeral, TextTable, numeral
from rltrials.storage.attempts import Attempt
from rltrials.storage.runs import TaskResult
from rltrials.storage.stats import ArmStats, Comparison, PairedComparison, Stats
from rltrials.study.study import Study
from rltrials.words import NONE, span

Name = tuple[str, ...]
Values = dict[Name, str]
Tree = dict[Any, Any]
"""Texts and further trees, each under a word of its name or a tuple of such words."""

AGGREGATES = ("iqm", "mean", "median", "optimality_gap")


def stats_values(stats: Stats) -> Values:
    """Those that need nothing but stats.json."""
    tree = _overview(stats)
    tree["arm"] = {name: _arm(arm) for name, arm in stats.arms.items()}
    for task, (low, high) in stats.references.items():
        tree["task", task] = {"low": numeral(low, 5), "high": numeral(high, 5)}
    tree |= {comparison_name(entry): _comparison(entry) for entry in stats.comparisons}
    tree["paired"] = {(pair.arm, pair.baseline): _paired(pair) for pair in stats.paired}
    return dict(_named(tree))


def study_values(
    study: Study, attempts: Sequence[Attempt], finals: Mapping[str, Sequence[TaskResult]]
) -> Values:
    plan, grid = study.plan, study.grid
    tree: Tree = {
        "question": plan.question,
        "budget": Numeral(span(grid.budgets())),
    }
    if grid.runs:
        tree["episodes"] = Numeral(span(grid.episode_counts()))
        tree["evaluation_seed"] = Numeral(plan.evaluation.seed)
    for name in ("trials", "budget", "episodes") if plan.tuning else ():
        tree[f"tuning_{name}"] = _count(getattr(plan.tuning, name))
    tree["arm"] = {
        name: {
            "distinct_episodes": numeral(fewest_distinct_episodes(entries)),
            "metric": {metric: numeral(final_mean(entries, metric)) for metric in grid.metrics},
        }
        for name, entries in finals.items()
    }
    for name, arms in grid.by_task.items():
        for arm in arms:
            tree[("arm", name, "task", arm.task) if arm.task else ("arm", name)] = settings(arm)
    for name, row in _rows(effort_tables.hours(attempts)).items():
        tree[("compute", "total") if name == "Whole study" else ("compute", "arm", name)] = row
    tree["tuning"] = _rows(effort_tables.tuning(study))
    return dict(_named(tree))


def comparison_name(entry: Comparison) -> Name:
    return ("pair", entry.a, entry.b) if entry.id is None else ("hypothesis", entry.id)


def _named(tree: Tree, prefix: Name = ()) -> Iterator[tuple[Name, str]]:
    for key, value in tree.items():
        name = (*prefix, *key) if isinstance(key, tuple) else (*prefix, key)
        yield from _named(value, name) if isinstance(value, dict) else [(name, value)]


def _overview(stats: Stats) -> Tree:
    trained = trained_arms(stats)
    return {
        "registration": stats.registration,
        "metric": stats.metrics[stats.metric].label,
        "arms": _count(len(trained)),
        "seeds": _count(max((arm.n for arm in trained), default=0)),
        "runs": _count(sum(arm.runs for arm in trained)),
        "failed_runs": _count(sum(arm.failed_runs for arm in trained)),
        "looks": _count(stats.stages.looks_taken if stats.stages else 1),
        "tasks": _count(len(stats.tasks)),
        "comparisons": _count(len(stats.comparisons)),
        "resamples": _count(stats.analysis.resamples),
        "deviations": _count(len(stats.registered.deviations) if stats.registered else 0),
        "alpha": Numeral(f"{stats.analysis.alpha:g}"),
        "improvement": Numeral(f"{stats.analysis.improvement:g}"),
    }


def _arm(arm: ArmStats) -> Tree:
    def estimates(of: object, names: Sequence[str]) -> Tree:
        found: Tree = {}
        for name in names:
            has_interval = not arm.constant or (arm.fixed and of is arm and name == "mean")
            ends = getattr(of, f"{name}_ci") if has_interval else None
            found |= _estimate(name, getattr(of, name), ends)
        return found

    tree: Tree = {
        "n": NONE if arm.constant else _count(arm.n),
        "runs": _count(arm.runs) if arm.failure_rate_ci else NONE,
        "failed_runs": _count(arm.failed_runs) if arm.failure_rate_ci else NONE,
        "source": arm.source.replace("_", "-"),
        **estimates(arm, AGGREGATES),
        "steps": Numeral(span(task.step for task in arm.tasks.values())),
    }
    for task, own in arm.tasks.items():
        tree["task", task] = {"steps": _count(own.step), **estimates(own, ("iqm", "mean"))}
    for metric, own in arm.metrics.items():
        tree["metric", metric] = estimates(own, ("iqm", "mean"))
    if not arm.constant:
        tree["seed"] = {seed: numeral(score) for seed, score in arm.scores.items()}
        bands = zip(arm.curve.low, arm.curve.high, strict=True)
        for step, middle, band in zip_longest(arm.curve.steps, arm.curve.iqm, bands):
            tree["step", str(step)] = _estimate("iqm", middle, band)
    return tree


def _comparison(entry: Comparison) -> Tree:
    kind, effect, ends = tested_effect(entry) if entry.tested else (NONE, "", "")
    stated = stated_effect(entry) if entry.tested else None
    tree: Tree = {
        "claim": entry.claim,
        "verdict": entry.verdict.replace("_", " "),
        "outcome": outcome(entry),
        "supported": "yes" if entry.supported else "no",
        "sentence": entry.sentence,
        "p": _p(entry.p if entry.tested else None),
        "p_adjusted": _p(entry.p_adjusted if entry.tested else None),
        "effect_name": kind,
        "effect": Numeral(effect) if effect else NONE,
        "effect_ci": Numeral(ends) if ends else NONE,
        "effect_ends": Numeral(stated.ends) if stated and stated.ends else NONE,
        "effect_level": Numeral(stated.level) if stated else NONE,
        **_estimate("difference", entry.difference, entry.difference_ci),
        **_estimate("mean_difference", entry.mean_difference, entry.mean_difference_ci),
        "look": _count(entry.look or 1),
    }
    for side, iqm, count in zip("ab", entry.iqm or (None, None), entry.n, strict=False):
        tree |= {f"iqm_{side}": numeral(iqm), f"n_{side}": _count(count) if count else NONE}
    name, shares = "probability_of_improvement", entry.probability_of_improvement_ci or (None, None)
    tree |= {name: _share(entry.probability_of_improvement), **_ends(name, *map(_share, shares))}
    if ratio := entry.step_ratio:
        least, most, low, high = (
            "∞" if end is None else numeral(end) for end in (*ratio.bounds, *ratio.ci)
        )
        # Runs that never got there leave it known only to lie between two bounds.
        tree["step_ratio"] = least if least == most else _span(least, most)
        tree |= _ends("step_ratio_bounds", least, most) | _ends("step_ratio", low, high)
        for side, count, censored in zip("ab", entry.n, ratio.censored, strict=True):
            tree[f"arrived_{side}"] = _count((count or 0) - censored)
    return tree


def _paired(pair: PairedComparison) -> Tree:
    return {
        "episodes": _count(pair.episodes),
        **_estimate("mean_difference", pair.mean_difference, pair.ci),
        **{name: numeral(getattr(pair, name)) for name in ("cohens_d", "win_rate", "tie_rate")},
        **{name: _p(getattr(pair, name)) for name in ("p_t", "p_wilcoxon", "p_mann_whitney")},
    }


def _rows(table: TextTable) -> Tree:
    """Each value, under the names of its row and its column."""
    columns = [heading.text.lower().replace(" ", "_") for heading in table.header[1:]]
    return {
        name.text: {column: cell.text for column, cell in zip(columns, cells, strict=True)}
        for name, *cells in table.rows
    }


def _estimate(name: str, value: float | None, ends: Sequence[float] | None) -> Tree:
    return {name: numeral(value), **_ends(name, *map(numeral, ends or (None, None)))}


def _ends(name: str, low: str, high: str) -> Tree:
    both = NONE if low == NONE else _span(low, high)
    return {f"{name}_low": low, f"{name}_high": high, f"{name}_ci": both}


def _span(low: str, high: str) -> str:
    kind = Numeral if isinstance(high, Numeral) else str
    return kind(f"{low} to {high}")


def _count(count: int) -> str:
    return Numeral(f"{count:,}")


def _share(share: float | None) -> str:
    """To two decimals, as in the sentence of a verdict."""
    return NONE if share is None else Numeral(f"{share:.2f}")


def _p(p: float | None) -> str:
    return NONE if p is None else Numeral(f"{p:.3f}" if p >= 0.001 else f"{p:.1e}")
