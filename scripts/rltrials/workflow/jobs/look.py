"""The look after a stage, which decides each open hypothesis or asks for more seeds."""

import io
import sys

from rltrials.analysis.comparisons import take_look
from rltrials.analysis.design import Design
from rltrials.analysis.scores import ScoreTable
from rltrials.plan.study import Study
from rltrials.reporting.evaluations import read_evaluations
from rltrials.reporting.score_tables import episodes_csv, read_score_table, scores_csv
from rltrials.reporting.stages import look_table
from rltrials.storage.records import saved_so_far, write_with_copy
from rltrials.storage.stats import Look


def look(study: Study, target: str) -> None:
    """A decision that was once stored is restored, and never taken again."""
    number, looks = int(target), study.looks
    file = looks.file(number)
    if decided := saved_so_far(file, Look):
        decided.write(file)
        return
    runs, earlier = looks.runs(number), looks.taken(number - 1)
    evaluated = read_evaluations(study.grid, runs)
    scores, episodes = (
        ScoreTable.from_study(read_score_table(io.StringIO(table(study.grid, evaluated))), file)
        for table in (scores_csv, episodes_csv)
    )
    design = Design.of(study, number)
    decided = take_look(scores, design, earlier[-1] if earlier else None, episodes)
    write_with_copy(decided, file)
    (*_, title), *rows = look_table([*earlier, decided])
    decisions = "; ".join(f"{row[0]}: {row[-1]}" for row in rows if row[-1])
    print(f"{title}. {decisions}.", file=sys.stderr)
