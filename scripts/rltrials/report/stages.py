"""What each look of a study with stages decided."""

from rltrials.report.text_table import TextTable
from rltrials.storage.stats import Decision, Stats
from rltrials.words import number

_CLOSED = {"futile": "stopped for futility", "out_of_seeds": "inconclusive"}


def look_table(stats: Stats) -> TextTable | None:
    """A row for each hypothesis."""
    if not (stages := stats.stages):
        return None
    seeds = (min(n * stages.size, stages.most_seeds) for n in range(1, stages.looks_taken + 1))
    rows = [["Hypothesis", *(f"Look {n} ({count} seeds)" for n, count in enumerate(seeds, 1))]]
    for entry, *decisions in zip(stats.comparisons, *stages.decisions, strict=True):
        cells = [
            "" if before and before.status == now.status != "open" else look_cell(now)
            for before, now in zip([None, *decisions], decisions, strict=False)
        ]
        rows.append([entry.name, *cells])
    return TextTable.of(rows)


def look_cell(decision: Decision) -> str:
    if decision.evidence.withheld:
        return "not tested"
    verdict = decision.verdict.replace("_", "-") if decision.status == "decided" else "open"
    return f"{_CLOSED.get(decision.status or '', verdict)} (p = {number(decision.p_adjusted, 2)})"
