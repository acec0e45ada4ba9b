"""Every result under its name, rounded once. Tables take their cells from here."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rltrials.export.paper.latex import Numeral
from rltrials.plan.study import Study
from rltrials.reporting.evaluations import fewest_distinct_episodes, final_entries, final_mean
from rltrials.reporting.methods import NONE, settings
from rltrials.reporting.tuning import tuning_table
from rltrials.reporting.wording import number, outcome
from rltrials.storage import ledger
from rltrials.storage.attempts import Attempt
from rltrials.storage.stats import ArmStats, Comparison, PairedComparison, Stats

Name = tuple[str, ...]
Values = dict[Name, str]
Named = Iterator[tuple[Name, str]]

AGGREGATES = ("iqm", "mean", "median", "optimality_gap")


def values(study: Study, stats: Stats, attempts: Sequence[Attempt]) -> Values:
    named = dict(_plan(study, stats))
    for name, arm in stats.arms.items():
        named |= _under(("arm", name), _arm(arm))
    for name, played in study.grid.every_arm().items():
        named["arm", name, "steps"] = _count(played.steps)
        named |= {("arm", name, key): value for key, value in settings(played).items()}
    named |= dict(_means(study))
    for entry in stats.comparisons:
        named |= _under(comparison_name(entry), _comparison(entry))
    for pair in stats.paired:
        named |= _under(("paired", pair.arm, pair.baseline), _paired(pair))
    for row in ledger.totals(attempts):
        named |= _under(compute_name(row[0]), _cells(ledger.TOTALS, row))
    for row in (tuned := tuning_table(study))[1:]:
        named |= _under(("tuning", row[0]), _cells(tuned[0], row))
    return named


def comparison_name(entry: Comparison) -> Name:
    return ("pair", entry.a, entry.b) if entry.id is None else ("hypothesis", entry.id)


def compute_name(group: str) -> Name:
    whole = {"Whole study": ("compute", "total"), "(inputs)": ("compute", "inputs")}
    return whole.get(group, ("compute", "arm", group))


def column_name(title: str) -> str:
    return title.lower().replace(" ", "_")


def _under(prefix: Name, named: Named) -> Values:
    return {(*prefix, *name): value for name, value in named}


def _plan(study: Study, stats: Stats) -> Named:
    plan = study.plan
    yield ("question",), plan.question
    yield ("registration",), stats.registration
    yield ("metric",), study.grid.metrics[plan.metric].label
    trained = [arm for arm in stats.arms.values() if not arm.baseline]
    counts = {
        "arms": len(study.grid.arms),
        "seeds": max(arm.n for arm in trained),
        "runs": sum(arm.runs for arm in trained),
        "failed_runs": sum(arm.failed_runs for arm in trained),
        "looks": stats.stages.looks_taken if stats.stages else 1,
        "budget": plan.budget,
        "episodes": plan.evaluation.episodes,
        "tasks": len(stats.tasks),
        "comparisons": len(stats.comparisons),
        "resamples": plan.analysis.resamples,
        "deviations": len(stats.registered.deviations) if stats.registered else 0,
    }
    yield from (((name,), _count(count)) for name, count in counts.items())
    yield ("evaluation_seed",), Numeral(plan.evaluation.seed)
    yield ("alpha",), Numeral(f"{plan.analysis.alpha:g}")
    yield ("improvement",), Numeral(f"{plan.analysis.improvement:g}")
    if plan.tuning:
        for name in ("trials", "budget", "episodes"):
            yield (f"tuning_{name}",), _count(getattr(plan.tuning, name))


def _arm(arm: ArmStats) -> Named:
    yield ("n",), NONE if arm.constant else _count(arm.n)
    yield ("failed_runs",), NONE if arm.baseline else _count(arm.failed_runs)
    for name in AGGREGATES:
        ends = None if arm.constant else getattr(arm, f"{name}_ci")
        yield from _estimate(name, getattr(arm, name), ends)
    if arm.constant:
        return
    yield from ((("seed", seed), _number(score)) for seed, score in arm.scores.items())
    bands = zip(arm.curve.low, arm.curve.high, strict=True)
    for step, middle, band in zip_longest(arm.curve.steps, arm.curve.iqm, bands):
        yield from _under(("step", str(step)), _estimate("iqm", middle, band)).items()


def _means(study: Study) -> Named:
    """Every metric of the final policies, as a mean over the runs that did not fail."""
    for arm, entries in final_entries(study).items():
        yield ("arm", arm, "distinct_episodes"), _count(fewest_distinct_episodes(entries))
        for metric in study.grid.metrics:
            yield ("arm", arm, "metric", metric), _number(final_mean(entries, metric))


def _comparison(entry: Comparison) -> Named:
    yield ("claim",), entry.claim
    yield ("verdict",), entry.verdict.replace("_", " ")
    yield ("outcome",), outcome(entry)
    yield ("supported",), "yes" if entry.supported else "no"
    yield ("sentence",), entry.sentence
    yield from (((name,), _p(getattr(entry, name))) for name in ("p", "p_adjusted"))
    yield from _estimate("difference", entry.difference, entry.difference_ci)
    yield from _estimate("mean_difference", entry.mean_difference, entry.mean_difference_ci)
    yield ("look",), _count(entry.look or 1)
    for side, iqm, count in zip("ab", entry.iqm or (None, None), entry.n, strict=False):
        yield (f"iqm_{side}",), _number(iqm)
        yield (f"n_{side}",), _count(count) if count else NONE
    # To two decimals, as in the sentence.
    shares = (
        entry.probability_of_improvement,
        *(entry.probability_of_improvement_ci or [None] * 2),
    )
    share, low, high = (NONE if value is None else Numeral(f"{value:.2f}") for value in shares)
    yield ("probability_of_improvement",), share
    yield from _ends("probability_of_improvement", low, high)
    if ratio := entry.step_ratio:
        least, most, low, high = (
            "∞" if end is None else _number(end) for end in (*ratio.bounds, *ratio.ci)
        )
        # Runs that never got there leave it known only to lie between two bounds.
        yield ("step_ratio",), least if least == most else _span(least, most)
        yield from _ends("step_ratio_bounds", least, most)
        yield from _ends("step_ratio", low, high)
        for side, count, censored in zip("ab", entry.n, ratio.censored, strict=True):
            yield (f"arrived_{side}",), _count((count or 0) - censored)


def _paired(pair: PairedComparison) -> Named:
    yield ("episodes",), _count(pair.episodes)
    yield from _estimate("mean_difference", pair.mean_difference, pair.ci)
    for name in ("cohens_d", "win_rate", "tie_rate"):
        yield (name,), _number(getattr(pair, name))
    for name in ("p_t", "p_wilcoxon", "p_mann_whitney"):
        yield (name,), _p(getattr(pair, name))


def _cells(header: Sequence[str], row: Sequence[str]) -> Named:
    """A row that another module has already put into words."""
    for title, cell in zip(header[1:], row[1:], strict=True):
        numeric = re.fullmatch(r"-?\d[\d,.]*(e[-+]\d+)?", cell)
        yield (column_name(title),), Numeral(cell) if numeric else cell


def _estimate(name: str, value: float | None, ends: Sequence[float] | None) -> Named:
    yield (name,), _number(value)
    yield from _ends(name, *map(_number, ends or (None, None)))


def _ends(name: str, low: str, high: str) -> Named:
    yield (f"{name}_low",), low
    yield (f"{name}_high",), high
    yield (f"{name}_ci",), NONE if low == NONE else _span(low, high)


def _span(low: str, high: str) -> str:
    kind = Numeral if isinstance(high, Numeral) else str
    return kind(f"{low} to {high}")


def _number(value: float | None) -> str:
    return NONE if value is None else Numeral(number(value))


def _count(count: int) -> str:
    return Numeral(f"{count:,}")


def _p(p: float | None) -> str:
    return NONE if p is None else Numeral(f"{p:.3f}" if p >= 0.001 else f"{p:.1e}")
