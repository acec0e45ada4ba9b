"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from rltrials.reporting.wording import failed_runs, marked, with_source
from rltrials.storage.stats import Stats
from rltrials.words import interval, number


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    # Wide enough that no path is ever cut short.
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)


def print_results(stats: Stats) -> None:
    print_table(
        [
            "Arm",
            "Seeds",
            f"IQM of {'normalised ' * bool(stats.references)}{stats.metric}",
            "95% interval",
            "Mean",
            "Failed runs",
        ],
        (
            [
                marked(name, arm),
                "constant" if arm.constant else str(arm.n),
                number(arm.iqm, 4),
                "" if arm.constant else interval(arm.iqm_ci, 4),
                number(arm.mean, 4),
                failed_runs(arm),
            ]
            for name, arm in stats.arms.items()
        ),
    )
    if stats.independent_tasks:
        print_table(
            [f"Mean {stats.metric}", *(with_source(*arm) for arm in stats.arms.items())],
            (
                [task, *(number(arm.tasks[task].mean, 4) for arm in stats.arms.values())]
                for task in stats.tasks
            ),
        )
    for comparison in stats.comparisons:
        label = f"{comparison.id} " if comparison.id else ""
        print(f"{label}{comparison.verdict}: {comparison.sentence}")
    for warning in [*stats.corrections, *stats.disclosures, *stats.warnings]:
        print(f"Warning: {warning}")
