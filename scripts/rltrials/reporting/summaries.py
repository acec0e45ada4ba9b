"""From a study's evaluations to its tables, looks and statistics, for its jobs and for `verify`."""

import io
from collections.abc import Sequence
from functools import cached_property

from rltrials.analysis.comparisons import take_look
from rltrials.analysis.scores import ScoreTable
from rltrials.analysis.stats import summarise
from rltrials.reporting.disclosures import disclosures, with_timing
from rltrials.reporting.evaluations import Evaluated, read_evaluations
from rltrials.reporting.score_tables import episodes_csv, read_score_table, scores_csv
from rltrials.reporting.summary_inputs import SummaryInputs
from rltrials.storage.attempts import Attempt
from rltrials.storage.paths import StudyPaths
from rltrials.storage.stats import Look, Stats


class Summaries:
    """No stored table is ever read here, so an edit of one cannot reach a verdict."""

    def __init__(
        self, inputs: SummaryInputs, paths: StudyPaths, evaluated: Evaluated | None = None
    ) -> None:
        """The evaluations are read, unless the caller has them already."""
        self._inputs, self._paths = inputs, paths
        self._evaluated = evaluated or read_evaluations(inputs, paths)

    @cached_property
    def scores_csv(self) -> str:
        return scores_csv(self._inputs, self._evaluated)

    @cached_property
    def episodes_csv(self) -> str:
        return episodes_csv(self._inputs, self._evaluated)

    def look(self, earlier: Sequence[Look]) -> Look:
        scores, episodes = self._tables()
        return take_look(scores, self._inputs.design, earlier[-1] if earlier else None, episodes)

    def stats(self) -> Stats:
        inputs, folder = self._inputs, self._paths.folder
        looks = [Look.read(folder / name) for name in inputs.looks]
        attempts = [Attempt.read(folder / name) for name in inputs.attempts]
        attempts.sort(key=lambda attempt: (attempt.started, attempt.run))
        stats = summarise(*self._tables(), inputs.design, looks)
        stats.warnings += inputs.warnings
        stats.registered = with_timing(inputs, attempts)
        stats.disclosures = disclosures(inputs, attempts)
        stats.basis = inputs.basis
        return stats

    def _tables(self) -> tuple[ScoreTable, ScoreTable]:
        files = self._paths.summaries()
        return (
            ScoreTable.from_study(read_score_table(io.StringIO(self.scores_csv)), files.scores),
            ScoreTable.from_study(read_score_table(io.StringIO(self.episodes_csv)), files.episodes),
        )
