"""The look after a stage, which decides each open hypothesis or asks for more seeds."""

import sys

from rltrials.plan.study import Study
from rltrials.reporting.stages import look_table
from rltrials.reporting.summaries import Summaries
from rltrials.reporting.summary_inputs import SummaryInputs
from rltrials.storage.records import saved_so_far, write_with_copy
from rltrials.storage.stats import Look


def look(study: Study, target: str) -> None:
    """A decision that was once stored is restored, and never taken again."""
    number, looks = int(target), study.looks
    file = looks.file(number)
    if decided := saved_so_far(file, Look):
        decided.write(file)
        return
    earlier = looks.taken(number - 1)
    decided = Summaries(SummaryInputs.of(study, number), study.paths).look(earlier)
    write_with_copy(decided, file)
    (*_, title), *rows = look_table([*earlier, decided])
    decisions = "; ".join(f"{row[0]}: {row[-1]}" for row in rows if row[-1])
    print(f"{title}. {decisions}.", file=sys.stderr)
