"""How the report and the terminal put numbers and registrations."""

from collections.abc import Iterable, Sequence

from rltrials.analysis import sentences
from rltrials.storage.plans import RegistrationEntry
from rltrials.storage.stats import ArmStats, Comparison, Stats


def number(value: float | None, digits: int = 3) -> str:
    return "n/a" if value is None else sentences.number(value, digits)


def interval(bounds: Sequence[float] | None, digits: int = 3) -> str:
    return " to ".join(number(bound, digits) for bound in bounds) if bounds else "n/a"


def moment(utc: str) -> str:
    return utc.replace("T", " ").replace("Z", " UTC")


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
        amended += f"{f', {late} of them' * (late < count)} after results existed"
    return f"registered {timing(registered)}{amended}."


def outcome(comparison: Comparison) -> str:
    """A verdict, and whether it bears the claim out: `better` refutes one of equivalence."""
    if not comparison.tested:
        return "not tested"
    verdict = comparison.verdict.replace("non_", "non-").replace("_", " ")
    if comparison.id is None or verdict in ("inconclusive", "too few seeds"):
        return verdict
    return f"{'supported' if comparison.supported else 'not supported'}: {verdict}"


def tested_effect(entry: Comparison) -> tuple[str, str, str]:
    """The name, the estimate and the interval of what a comparison's test is about."""
    if ratio := entry.step_ratio:
        bounds, ends = sentences.ratio_span(*ratio.bounds), sentences.ratio_span(*ratio.ci)
        return "Ratio of median steps", bounds, ends
    effect = entry.effect
    assert effect is not None
    if effect.of == "mean_difference":
        level = f" ({100 * effect.level:g}%)" * bool(effect.ci and effect.level != 0.95)
        return "Difference of means", number(effect.value), interval(effect.ci) + level
    name = "Probability of improvement" + f" by {effect.by:g}" * bool(effect.by)
    return name, f"{effect.value:.2f}", " to ".join(f"{end:.2f}" for end in effect.ci or ())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listing(items: Iterable[object], word: str = "and") -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} {word} {last}" if others else last


def compute_time(seconds: float) -> str:
    """Never in days, since compute is billed in hours."""
    if seconds < 60:
        return f"{number(seconds)} s"
    return f"{number(seconds / 60)} min" if seconds < 3600 else f"{number(seconds / 3600)} h"


def memory(megabytes: int) -> str:
    """0 stands for a job that ended before it was measured."""
    if not megabytes:
        return "n/a"
    return f"{megabytes} MB" if megabytes < 1000 else f"{number(megabytes / 1000)} GB"


def marked(name: str, arm: ArmStats) -> str:
    return f"{name} ({', '.join(arm.marks)})" if arm.marks else name


def with_source(name: str, arm: ArmStats) -> str:
    return name + "".join(f" ({mark})" for mark in arm.source_marks)


def failed_runs(arm: ArmStats) -> str:
    if arm.failure_rate_ci:
        return f"{arm.failed_runs} of {arm.runs}"
    return "" if arm.baseline else "unknown"


def seed_range(stats: Stats) -> str:
    """The seeds of the trained arms, which stages can make unequal."""
    counts = [
        arm.n for arm in stats.arms.values() if not arm.baseline and arm.source != "imported"
    ] or [0]
    return f"{span(counts)} seed{'s' * (max(counts) != 1)}"


def span(counts: Iterable[int]) -> str:
    """One number, or the least and the most."""
    ordered = sorted(set(counts))
    return f"{ordered[0]:,}" + f" to {ordered[-1]:,}" * (len(ordered) > 1)
