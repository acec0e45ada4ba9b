"""Tables for the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from rltrials.reporting.wording import interval, number, standing


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    # Wide enough that no path is ever cut short.
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)


def print_results(study: str, stats: dict[str, Any]) -> None:
    print(f"\n{study}: {standing(stats)}")
    print_table(
        ["Arm", "Seeds", f"IQM of {stats['metric']}", "95% interval", "Mean"],
        (
            [name, str(arm["n"]), number(arm["iqm"]), interval(arm["iqm_ci"]), number(arm["mean"])]
            for name, arm in stats["arms"].items()
        ),
    )
    for comparison in stats["comparisons"]:
        label = f"{comparison['id']} " if comparison["id"] else ""
        print(f"{label}[{comparison['verdict']}] {comparison['sentence']}")
    for warning in stats["warnings"]:
        print(f"Warning: {warning}")
