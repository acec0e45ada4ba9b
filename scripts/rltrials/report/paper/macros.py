"""Every result under its name, rounded as in the tables."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rltrials.analysis.evaluations import fewest_distinct_episodes, final_entries, final_mean
from rltrials.plan.arms import Arm
from rltrials.report.tables import hours, tuning_table
from rltrials.report.text.methods import settings
from rltrials.report.text.wording import outcome, tested_effect
from rltrials.report.text_table import Numeral, TextTable
from rltrials.storage.attempts import Attempt
from rltrials.storage.stats import ArmStats, Comparison, PairedComparison, Stats
from rltrials.study.study import Study
from rltrials.words import NONE, number, span

Name = tuple[str, ...]
Values = dict[Name, str]
Named = Iterator[tuple[Name, str]]

AGGREGATES = ("iqm", "mean", "median", "optimality_gap")


def stats_values(stats: Stats) -> Values:
    """Those that need nothing but stats.json."""
    named = dict(_overview(stats))
    for name, arm in stats.arms.items():
        named |= _under(("arm", name), _arm(arm))
    for task, ends in stats.references.items():
        named |= {
            ("task", task, key): Numeral(number(end, 5))
            for key, end in zip(("low", "high"), ends, strict=True)
        }
    for entry in stats.comparisons:
        named |= _under(comparison_name(entry), _comparison(entry))
    for pair in stats.paired:
        named |= _under(("paired", pair.arm, pair.baseline), _paired(pair))
    return named


def study_values(study: Study, attempts: Sequence[Attempt]) -> Values:
    named = dict(_plan(study)) | dict(_means(study))
    for arms in study.grid.by_task.values():
        for arm in arms:
            named |= {(*arm_name(arm), key): value for key, value in settings(arm).items()}
    for group, column, value in _cells(hours(attempts)):
        named[*_compute_name(group), column] = value
    for arm_row, column, value in _cells(tuning_table(study)):
        named["tuning", arm_row, column] = value
    return named


def arm_name(arm: Arm) -> Name:
    return ("arm", arm.name, "task", arm.task) if arm.task else ("arm", arm.name)


def comparison_name(entry: Comparison) -> Name:
    return ("pair", entry.a, entry.b) if entry.id is None else ("hypothesis", entry.id)


def _compute_name(group: str) -> Name:
    whole = {"Whole study": ("compute", "total"), "(inputs)": ("compute", "inputs")}
    return whole.get(group, ("compute", "arm", group))


def _under(prefix: Name, named: Named) -> Values:
    return {(*prefix, *name): value for name, value in named}


def _overview(stats: Stats) -> Named:
    yield ("registration",), stats.registration
    yield ("metric",), stats.metrics[stats.metric].label
    trained = [arm for arm in stats.arms.values() if not arm.baseline and arm.source != "imported"]
    counts = {
        "arms": len(trained),
        "seeds": max((arm.n for arm in trained), default=0),
        "runs": sum(arm.runs for arm in trained),
        "failed_runs": sum(arm.failed_runs for arm in trained),
        "looks": stats.stages.looks_taken if stats.stages else 1,
        "tasks": len(stats.tasks),
        "comparisons": len(stats.comparisons),
        "resamples": stats.analysis.resamples,
        "deviations": len(stats.registered.deviations) if stats.registered else 0,
    }
    yield from (((name,), _count(count)) for name, count in counts.items())
    yield ("alpha",), Numeral(f"{stats.analysis.alpha:g}")
    yield ("improvement",), Numeral(f"{stats.analysis.improvement:g}")


def _plan(study: Study) -> Named:
    plan = study.plan
    yield ("question",), plan.question
    yield (
        ("budget",),
        Numeral(span(plan.budget_of(a.name, a.task) for a in study.grid.trained_arms())),
    )
    yield ("episodes",), Numeral(span(study.grid.episode_counts()))
    yield ("evaluation_seed",), Numeral(plan.evaluation.seed)
    if plan.tuning:
        for name in ("trials", "budget", "episodes"):
            yield (f"tuning_{name}",), _count(getattr(plan.tuning, name))


def _arm(arm: ArmStats) -> Named:
    yield ("n",), NONE if arm.constant else _count(arm.n)
    yield ("runs",), _count(arm.runs) if arm.failure_rate_ci else NONE
    yield ("failed_runs",), _count(arm.failed_runs) if arm.failure_rate_ci else NONE
    yield ("source",), arm.source.replace("_", "-")
    for name in AGGREGATES:
        ends = None if arm.constant else getattr(arm, f"{name}_ci")
        yield from _estimate(name, getattr(arm, name), ends)
    yield ("steps",), Numeral(span(task.step for task in arm.tasks.values()))
    for task, own in arm.tasks.items():
        yield ("task", task, "steps"), _count(own.step)
        for name in ("iqm", "mean"):
            ends = None if arm.constant else getattr(own, f"{name}_ci")
            yield from _under(("task", task), _estimate(name, getattr(own, name), ends)).items()
    if arm.constant:
        return
    yield from ((("seed", seed), _number(score)) for seed, score in arm.scores.items())
    bands = zip(arm.curve.low, arm.curve.high, strict=True)
    for step, middle, band in zip_longest(arm.curve.steps, arm.curve.iqm, bands):
        yield from _under(("step", str(step)), _estimate("iqm", middle, band)).items()


def _means(study: Study) -> Named:
    """Every metric of the final policies, as a mean over the runs that did not fail."""
    for arm, entries in final_entries(study).items():
        yield ("arm", arm, "distinct_episodes"), _number(fewest_distinct_episodes(entries))
        for metric in study.grid.metrics:
            yield ("arm", arm, "metric", metric), _number(final_mean(entries, metric))


def _comparison(entry: Comparison) -> Named:
    yield ("claim",), entry.claim
    yield ("verdict",), entry.verdict.replace("_", " ")
    yield ("outcome",), outcome(entry)
    yield ("supported",), "yes" if entry.supported else "no"
    yield ("sentence",), entry.sentence
    for name in ("p", "p_adjusted"):
        yield (name,), _p(getattr(entry, name)) if entry.tested else NONE
    kind, effect, ends = tested_effect(entry) if entry.tested else (NONE, "", "")
    yield ("effect_name",), kind
    yield ("effect",), Numeral(effect) if effect else NONE
    yield ("effect_ci",), Numeral(ends) if ends else NONE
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


def _cells(table: TextTable) -> Iterator[tuple[str, str, str]]:
    """Each value, after the names of its row and its column."""
    for name, *cells in table.rows:
        for heading, cell in zip(table.header[1:], cells, strict=True):
            yield name.text, heading.text.lower().replace(" ", "_"), cell.text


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
