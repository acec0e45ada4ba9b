"""The look after a stage, which decides each open hypothesis or asks for more seeds."""

import sys

from rltrials.analysis.summaries import Summaries
from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.report.text.wording import look_cell
from rltrials.storage.records import saved_so_far, write_with_copy
from rltrials.storage.stats import Look
from rltrials.study.study import Study


def look(study: Study, target: str) -> None:
    """A decision that was once stored is restored, and never taken again."""
    number, looks = int(target), study.looks
    file = looks.file(number)
    if decided := saved_so_far(file, Look):
        decided.write(file)
        return
    summaries = Summaries(SummaryInputs.of(study, number), study.paths)
    decided = summaries.look(summaries.corrected(looks.taken(number - 1)))
    write_with_copy(decided, file)
    decisions = "; ".join(
        f"{entry.name}: {look_cell(decision)}"
        for entry, decision in zip(decided.comparisons, decided.decisions, strict=True)
        if decision.look == number or decision.status == "decided"
    )
    print(f"Look {number} ({len(decided.seeds)} seeds). {decisions}.", file=sys.stderr)
