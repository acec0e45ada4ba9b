"""What each look of a study with stages decided."""

from collections.abc import Sequence

from rltrials.reporting.wording import number
from rltrials.storage.stats import Decision, Look

_CLOSED = {"futile": "stopped for futility", "out_of_seeds": "inconclusive"}


def look_table(looks: Sequence[Look]) -> list[list[str]]:
    """A header, and a row for each hypothesis. Empty without stages."""
    if not looks:
        return []
    rows = [["Hypothesis", *(f"Look {look.number} ({len(look.seeds)} seeds)" for look in looks)]]
    for index, entry in enumerate(looks[0].comparisons):
        decisions = [look.decisions[index] for look in looks]
        cells = [
            "" if before and before.status == now.status != "open" else _cell(now)
            for before, now in zip([None, *decisions], decisions, strict=False)
        ]
        rows.append([entry.id or f"{entry.a} against {entry.b}", *cells])
    return rows


def _cell(decision: Decision) -> str:
    verdict = decision.verdict.replace("_", "-") if decision.status == "decided" else "open"
    return f"{_CLOSED.get(decision.status or '', verdict)} (p = {number(decision.p_adjusted, 2)})"
