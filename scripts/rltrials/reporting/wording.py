"""How the report and the terminal put numbers and registrations."""

from collections.abc import Sequence
from typing import Any


def number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def interval(bounds: Sequence[float] | None) -> str:
    return f"{number(bounds[0])} to {number(bounds[1])}" if bounds else "n/a"


def timing(entry: dict[str, Any]) -> str:
    """When a registration or a deviation was recorded."""
    moment = "after results existed" if entry["results_existed"] else "before any result existed"
    return f"{entry['time_utc'].replace('T', ' ').replace('Z', ' UTC')}, {moment}"


def standing(stats: dict[str, Any]) -> str:
    registered = stats["registered"]
    if registered is None:
        return "exploratory: no registration binds these results."
    count = len(registered["deviations"])
    amended = f", and amended {count} time{'s' * (count > 1)}" if count else ""
    return f"registered {timing(registered)}{amended}."
