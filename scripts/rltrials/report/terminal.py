"""Tables for the terminal."""

import io
from collections.abc import Iterable, Sequence
from typing import IO, Any

from rich import box
from rich.console import Console
from rich.table import Table

from rltrials.report import tables
from rltrials.report.text.wording import pooled_words, verdict_line
from rltrials.report.text_table import TextTable
from rltrials.storage.stats import Stats


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    _console().print(_table(header, rows))


def print_results(stats: Stats) -> None:
    _print_results(_console(), stats, [*stats.corrections, *stats.disclosures, *stats.warnings])


def results_text(stats: Stats, warnings: Sequence[str]) -> str:
    _print_results(_console(text := io.StringIO()), stats, warnings)
    return text.getvalue().rstrip()


def _console(file: IO[str] | None = None) -> Console:
    # Wide enough that no path is ever cut short.
    plain: dict[str, Any] = {"file": file, "color_system": None} if file else {}
    return Console(
        markup=False, highlight=False, emoji=False, width=1000, force_jupyter=False, **plain
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(*header, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    return table


def _print_results(console: Console, stats: Stats, warnings: Sequence[str]) -> None:
    stats = stats.by_name()
    metric = f"normalised {stats.metric}" if stats.references else stats.metric
    scores = tables.scores(stats, digits=4, iqm_title=f"IQM of {metric}{pooled_words(stats)}")
    _print(console, scores.without(*tables.DETAILS))
    if stats.independent_tasks or stats.held_out or stats.pooled_tasks != stats.tasks:
        _print(console, tables.scores_by_task(stats, digits=4, corner=f"Mean {stats.metric}"))
    for comparison in stats.comparisons:
        print(verdict_line(comparison), file=console.file)
    for warning in warnings:
        print(f"Warning: {warning}", file=console.file)


def _print(console: Console, table: TextTable) -> None:
    """Without the notes on its values, which would make the lines too long."""
    if table.rows:
        rows = ([cell.text for cell in row] for row in table.rows)
        console.print(_table([cell.line for cell in table.header], rows))
