"""How verdicts, registrations, arms and costs are put, wherever they are shown."""

from collections.abc import Iterable
from typing import Any, Literal

from rltrials.analysis.sentences import stated_effect
from rltrials.api.environment import Metric
from rltrials.plan.task_choice import MAX_NAMED
from rltrials.storage.plans import RegistrationEntry
from rltrials.storage.stats import (
    FEWEST_FOR_INTERVAL,
    ArmStats,
    Comparison,
    Decision,
    Stats,
)
from rltrials.words import NONE, capitalised, counted, listing, moment, number, plural, span

Result = Literal["held", "refuted", "decided", "open", "untested"]
_CLOSED = {"futile": "stopped for futility", "out_of_seeds": "inconclusive"}


def timing(entry: RegistrationEntry) -> str:
    """When a registration or a deviation was recorded."""
    order = "after results existed" if entry.results_existed else "before any result existed"
    return f"{moment(entry.time_utc)}, {order}"


def registration_status(stats: Stats) -> str:
    registered = stats.registered
    if registered is None:
        return "exploratory, bound by no registration."
    count = len(registered.deviations)
    amended = f", and amended {counted(count, 'time')}" if count else ""
    if late := sum(deviation.results_existed for deviation in registered.deviations):
        if late < count:
            amended += f", {late} of them"
        amended += " after results existed"
    return f"registered {timing(registered)}{amended}."


def result(entry: Comparison) -> Result:
    if not entry.tested:
        return "untested"
    if entry.verdict in ("inconclusive", "too_few_seeds"):
        return "open"
    if entry.id is None:
        return "decided"
    return "held" if entry.supported else "refuted"


def heading(entry: Comparison) -> str:
    """What stands before a verdict's sentence. A pair that no hypothesis names needs nothing."""
    said = {"held": " held.", "refuted": " did not hold.", "open": " stays open."}
    return entry.id + said.get(result(entry), ":") if entry.id else ""


def verdict_line(entry: Comparison) -> str:
    return f"{heading(entry)} {entry.sentence}".lstrip()


def outcome(entry: Comparison) -> str:
    """A verdict, and whether it bears the claim out: `better` refutes one of equivalence."""
    verdict = entry.verdict.replace("non_", "non-").replace("_", " ")
    return {
        "untested": "not tested",
        "held": f"supported: {verdict}",
        "refuted": f"not supported: {verdict}",
    }.get(result(entry), verdict)


def look_cell(decision: Decision) -> str:
    if decision.evidence.withheld:
        return "not tested"
    verdict = decision.verdict.replace("_", "-") if decision.status == "decided" else "open"
    return f"{_CLOSED.get(decision.status or '', verdict)} (p = {number(decision.p_adjusted, 2)})"


def tested_effect(entry: Comparison) -> tuple[str, str, str]:
    """The name, the estimate and the interval of what a comparison's test is about."""
    name, value, level, ends = stated_effect(entry)
    marked = f"{ends} ({level})" if ends and level != "95%" else ends
    return name.capitalize(), value, marked or NONE


def are_ranges(arms: Iterable[ArmStats], by_task: bool = False) -> set[bool]:
    """Of each estimate with ends, whether its runs are so few that these are their range."""
    runs = (arm.seed_counts if by_task else [arm.runs] * (arm.n > 1) for arm in arms)
    return {count < FEWEST_FOR_INTERVAL for own in runs for count in own if count > 1}


def interval_name(stats: Stats, by_task: bool = False) -> str:
    """What the ends beside the arms' estimates are."""
    ranges = are_ranges(stats.arms.values(), by_task)
    if True not in ranges:
        return "95% interval"
    return "95% interval or range" if False in ranges else "range"


def range_note(stats: Stats, by_task: bool = False) -> str:
    """For a caption that speaks of intervals."""
    alone = any(1 in arm.seed_counts for arm in stats.arms.values() if not arm.constant)
    single = "A single seed has no interval." if alone else ""
    if True not in are_ranges(stats.arms.values(), by_task):
        return single
    return (
        f"With fewer than five seeds, their range stands in place of an interval. {single}".strip()
    )


def scope(entry: Comparison, stats: Stats) -> str:
    """A short label for how a comparison's score and tasks depart from the arms' estimates."""
    named = stats.relabelled(entry.scope, entry)
    area = ["area under the curve"] if entry.score == "area" else []
    tasks = [named or "all tasks"] if {*entry.tasks} != {*stats.pooled_tasks} else []
    return ", ".join([*area, *(words.removeprefix("the ") for words in tasks)])


def pooled_words(stats: Stats) -> str:
    """Such as " on the task calm", if the arms' estimates leave a task out."""
    pooled = stats.pooled_tasks
    if pooled == stats.tasks:
        mixed = stats.held_out and set(map(stats.held_out.get, pooled)) != {"held out"}
        return " on all tasks, held-out ones included" if mixed and len(pooled) > 1 else ""
    if len(pooled) > MAX_NAMED:
        return f" on {len(pooled)} of the {len(stats.tasks)} tasks"
    noun = plural(len(pooled), "task")
    if stats.held_out and not stats.held_out.keys() & pooled:
        noun = f"training {noun}"
    return f" on the {noun} {listing(map(stats.task_label, pooled))}"


def comparison_label(entry: Comparison, stats: Stats) -> str:
    return entry.id or f"{stats.label(entry.a)} against {stats.label(entry.b)}"


def compute_time(seconds: float) -> str:
    """Never in days, since compute is billed in hours."""
    if seconds < 60:
        return f"{number(seconds)} s"
    return f"{number(seconds / 60)} min" if seconds < 3600 else f"{number(seconds / 3600)} h"


def memory(megabytes: int) -> str:
    """0 stands for a job that ended before it was measured."""
    if not megabytes:
        return NONE
    return f"{megabytes} MB" if megabytes < 1000 else f"{number(megabytes / 1000)} GB"


def metric_label(metric: Metric) -> str:
    return f"{metric.label} (lower is better)" if metric.lower_is_better else metric.label


def titled(label: str, stats: Stats) -> str:
    """At the start of a caption or on an axis. One from the plan stands as it was written."""
    return label if label in stats.presentation.labels.values() else capitalised(label)


def metric_title(stats: Stats, metric: str | None = None, form: str = "{}") -> str:
    info = stats.metrics[metric or stats.metric]
    title = form.format(titled(info.label, stats))
    return f"{title} (lower is better)" if info.lower_is_better else title


def gap_note(stats: Stats) -> str:
    """For a caption. Scores from elsewhere are taken to be best at 1, which readers must know."""
    best = number(stats.metrics[stats.metric].best, 5)
    return f"The optimality gap is the mean shortfall from {best}." if stats.falls_short else ""


def marked(name: str, arm: ArmStats) -> str:
    return f"{name} ({', '.join(arm.marks)})" if arm.marks else name


def failed_runs(arm: ArmStats) -> str:
    if arm.failure_rate_ci:
        return f"{arm.failed_runs} of {arm.runs}"
    return "" if arm.baseline else "unknown"


def trained_arms(stats: Stats) -> list[ArmStats]:
    """Those that were trained here, if any was."""
    arms = [arm for arm in stats.arms.values() if not arm.baseline or stats.only_fixed]
    return [arm for arm in arms if arm.source != "imported"] or arms


def seed_range(stats: Stats) -> str:
    """Stages can give the arms unequal numbers of seeds."""
    counts = [count for arm in trained_arms(stats) for count in arm.seed_counts] or [0]
    return f"{span(counts)} {plural(max(counts), 'seed')}"


def tuned_value(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
