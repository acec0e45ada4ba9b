"""The tables of what went into a study: its tuning and its compute."""

from collections.abc import Sequence

from rltrials.report import ledger
from rltrials.report.redaction import redact
from rltrials.report.text.wording import (
    compute_time,
    memory,
    tuned_value,
)
from rltrials.report.text_table import (
    Cell,
    TextTable,
    numeral_if_number,
)
from rltrials.storage.attempts import Attempt
from rltrials.storage.stats import Stats
from rltrials.study.study import Study
from rltrials.words import NONE, number


def tuning(study: Study) -> TextTable:
    """Each arm's winner. It has no rows without tuning."""
    keys = dict.fromkeys(key for search in study.grid.searches.values() for key in search.space)
    rows = [["Arm", "Trials", "Diverged", "Best trial", "Its score", *keys]]
    for arm, search in study.grid.searches.items():
        if winner := search.winner:
            trials = search.results()
            counts = [len(trials), sum(bool(trial.diverged) for trial in trials), winner.number]
            values = [tuned_value(redact(winner.values).get(key, NONE)) for key in keys]
            cells = [*map(str, counts), number(winner.score), *values]
            rows.append([arm, *map(numeral_if_number, cells)])
    return TextTable.of(rows, "Each arm's best tuning trial.")


def costs(attempts: Sequence[Attempt]) -> TextTable:
    clocks = {"Wall time": "wall_seconds", "CPU time": "cpu_seconds"}
    if any(attempt.gpu_seconds for attempt in attempts):
        clocks["GPU time"] = "gpu_seconds"
    # The ledger's own totals are in hours and MB, whatever their size.
    rows = (
        [
            *counts[:4],
            *(compute_time(sum(getattr(it, clock) for it in group)) for clock in clocks.values()),
            memory(max((attempt.peak_memory_mb for attempt in group), default=0)),
        ]
        for counts, (_, group) in zip(ledger.totals(attempts), ledger.by_arm(attempts), strict=True)
    )
    return TextTable.of([[*ledger.TOTALS[:4], *clocks, "Peak memory"], *rows])


def hours(attempts: Sequence[Attempt]) -> TextTable:
    """The ledger's totals, in the one unit that a paper's macros have."""
    rows = [[name, *map(numeral_if_number, cells)] for name, *cells in ledger.totals(attempts)]
    return TextTable.of([ledger.TOTALS, *rows], "Compute, in hours, summed over all attempts.")


def labelled(table: TextTable, stats: Stats) -> TextTable:
    """One whose rows begin with the names of arms, with their labels and in their order."""
    places = {name: place for place, name in enumerate(stats.arms)}
    ordered = sorted(table.rows, key=lambda row: places.get(row[0].text, len(places)))
    rows: list[list[Cell | str]] = [[stats.label(name.text), *cells] for name, *cells in ordered]
    return TextTable.of([table.header, *rows], table.caption)
