"""What a report and a paper are written from, for a study or for scores from elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from rltrials.analysis.design import Design
from rltrials.analysis.sentences import reworded
from rltrials.api.figures.base import Figure
from rltrials.report.figures.catalog import shown_stats, study_figures
from rltrials.storage.paths import SummaryPaths
from rltrials.storage.stats import Stats
from rltrials.study.study import Study


@dataclass
class Contents:
    name: str
    files: SummaryPaths
    design: Design
    stats: Stats
    figures: Mapping[str, Figure]
    """By the name of their files, which have been drawn."""
    command: Sequence[str]
    study: Study | None = None
    """None for scores from elsewhere."""

    def __post_init__(self) -> None:
        """The verdicts and cautions are put in words again, with the labels of `stats`."""
        if labels := self.stats.presentation.labels:
            self.design = replace(self.design, labels=labels)
            entries = [reworded(entry, self.design) for entry in self.stats.comparisons]
            cautions = {
                kind: list(map(self.stats.relabelled, getattr(self.stats, kind)))
                for kind in ("warnings", "disclosures", "corrections")
            }
            self.stats = self.stats.model_copy(update={"comparisons": entries, **cautions})

    @classmethod
    def of(cls, study: Study) -> Self:
        files, figures = study.summaries, study_figures(study.grid)
        design, stats = Design.of(study), shown_stats(study)
        return cls(study.plan.study, files, design, stats, figures, study.command, study)
