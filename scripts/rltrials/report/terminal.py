"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from rltrials.report import tables
from rltrials.report.text_table import TextTable
from rltrials.storage.stats import Stats


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    # Wide enough that no path is ever cut short.
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)


def print_results(stats: Stats) -> None:
    metric = f"normalised {stats.metric}" if stats.references else stats.metric
    scores = tables.scores(stats, digits=4, iqm_title=f"IQM of {metric}")
    _print(scores.without(*tables.DETAILS))
    if stats.independent_tasks:
        _print(tables.scores_by_task(stats, digits=4, corner=f"Mean {stats.metric}"))
    for comparison in stats.comparisons:
        label = f"{comparison.id} " if comparison.id else ""
        print(f"{label}{comparison.verdict}: {comparison.sentence}")
    for warning in [*stats.corrections, *stats.disclosures, *stats.warnings]:
        print(f"Warning: {warning}")


def _print(table: TextTable) -> None:
    """Without the notes on its values, which would make the lines too long."""
    if table.rows:
        rows = ([cell.text for cell in row] for row in table.rows)
        print_table([cell.line for cell in table.header], rows)
