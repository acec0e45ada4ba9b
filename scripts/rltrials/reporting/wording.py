"""How the report and the terminal put numbers and registrations."""

from collections.abc import Sequence

from rltrials.analysis import sentences
from rltrials.storage.plans import RegistrationEntry
from rltrials.storage.stats import Comparison, Stats


def number(value: float | None, digits: int = 3) -> str:
    return "n/a" if value is None else sentences.number(value, digits)


def interval(bounds: Sequence[float] | None, digits: int = 3) -> str:
    return " to ".join(number(bound, digits) for bound in bounds) if bounds else "n/a"


def timing(entry: RegistrationEntry) -> str:
    """When a registration or a deviation was recorded."""
    moment = "after results existed" if entry.results_existed else "before any result existed"
    return f"{entry.time_utc.replace('T', ' ').replace('Z', ' UTC')}, {moment}"


def registration_status(stats: Stats) -> str:
    registered = stats.registered
    if registered is None:
        return "exploratory, bound by no registration."
    count = len(registered.deviations)
    amended = f", and amended {counted(count, 'time')}" if count else ""
    return f"registered {timing(registered)}{amended}."


def outcome(comparison: Comparison) -> str:
    """A verdict, and whether it bears the claim out: `better` refutes one of equivalence."""
    if comparison.excluded:
        return "not tested"
    verdict: str = comparison.verdict.replace("_", " ")
    if comparison.id is None or verdict not in ("better", "worse", "equivalent"):
        return verdict
    return f"{'supported' if comparison.supported else 'not supported'}: {verdict}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
