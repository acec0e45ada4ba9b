"""From a study's evaluations to its tables, looks and statistics, for its jobs and for `verify`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from rltrials.analysis.comparisons import take_look
from rltrials.analysis.design import Design
from rltrials.analysis.disclosures import disclosures, with_timing
from rltrials.analysis.evaluations import Evaluated, find_copies, read_evaluations
from rltrials.analysis.floors import floors
from rltrials.analysis.score_tables import Rows, episode_rows, score_rows
from rltrials.analysis.scores import ScoreTable
from rltrials.analysis.stats import summarise
from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.migration.releases import without_our_versions
from rltrials.plan.decision_rule import ANALYSIS_VERSION
from rltrials.storage.attempts import Attempt
from rltrials.storage.paths import StudyPaths
from rltrials.storage.stats import Look, Stats
from rltrials.study.looks import seeds_opened
from rltrials.words import unmarked


class Summaries:
    """No stored table is ever read here, so an edit of one cannot reach a verdict."""

    def __init__(
        self, inputs: SummaryInputs, paths: StudyPaths, evaluated: Evaluated | None = None
    ) -> None:
        """The evaluations are read, unless the caller has them already."""
        self._inputs, self._paths = inputs, paths
        self._evaluated = evaluated or read_evaluations(inputs, paths)

    @cached_property
    def scores(self) -> Rows:
        return score_rows(self._inputs, self._evaluated)

    @cached_property
    def episodes(self) -> Rows:
        return episode_rows(self._inputs, self._evaluated)

    def look(self, earlier: Sequence[Look], stored: Look | None = None) -> Look:
        (scores, episodes), last = self._tables(), earlier[-1] if earlier else None
        return take_look(scores, self._design(), last, episodes, stored)

    def after(self, looks: Sequence[Look]) -> "Summaries":
        """With only the seeds that these looks have opened."""
        design = self._inputs.design
        assert design.stages is not None
        then = self._inputs.with_seeds(seeds_opened(design.stages, looks, design.names))
        runs = {run.name for run in then.scored_runs()}
        return Summaries(then, self._paths, [it for it in self._evaluated if it[0].name in runs])

    def corrected(self, stored: Sequence[Look]) -> list[Look]:
        """A look of another decision rule is taken again, and still says which seeds were run."""
        looks: list[Look] = []
        for index, look in enumerate(stored):
            current = look.rule == ANALYSIS_VERSION
            looks.append(look if current else self.after(stored[:index]).look(looks, look))
        return looks

    def stats(self) -> Stats:
        inputs, folder = self._inputs, self._paths.folder
        looks = self.corrected([Look.read(folder / name) for name in inputs.looks])
        owners = inputs.owners | {run.name: run.key for run in inputs.scored_runs()}
        stored = (Attempt.read(folder / name) for name in inputs.attempts)
        attempts = [attempt.owned_by(owners.get(attempt.run)) for attempt in stored]
        attempts.sort(key=lambda attempt: (attempt.started, attempt.run))
        stats = summarise(*self._tables(), self._design(), looks)
        plain = partial(unmarked, originals=stats.marked)
        stats.warnings += map(plain, inputs.warnings)
        stats.registered = with_timing(inputs, attempts)
        disclosed = disclosures(inputs, without_our_versions(attempts, self._paths))
        stats.disclosures = list(map(plain, disclosed))
        if inputs.superseded:
            stats.corrections = list(map(plain, inputs.superseded.corrections(stats)))
        stats.basis = inputs.basis
        return stats

    def _design(self) -> Design:
        inputs, evaluated = self._inputs, self._evaluated
        same = find_copies(evaluated, self._paths) if inputs.same_runs is None else inputs.same_runs
        true_floors = [
            (metric, task)
            for task, own in floors(inputs, evaluated).items()
            for metric, floor in own.items()
            if floor.true
        ]
        return replace(inputs.design, true_floors=true_floors, same_runs=same)

    def _tables(self) -> tuple[ScoreTable, ScoreTable]:
        files = self._paths.summaries()
        return (
            ScoreTable.from_study(self.scores, files.scores),
            ScoreTable.from_study(self.episodes, files.episodes),
        )
