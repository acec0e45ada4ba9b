"""What the rules of the reports and exports ask about a study."""

import re
from pathlib import Path

from rltrials.errors import UserError, exit_on_user_error
from rltrials.report.figures.catalog import figure_files, study_figures
from rltrials.workflow.dag import StudyDag, Wildcards


class ReportInputs:
    def __init__(self, dag: StudyDag) -> None:
        self._dag, grid = dag, dag.grid
        self.replays = [run.paths.replay(grid.evaluation_key) for run in grid.replayed()]
        self._figures = study_figures(grid)

    def replays_in_ledger(self, wildcards: Wildcards) -> list[Path]:
        """The ledger waits for the replays, unless it is wanted without the report."""
        if self._dag.asks_only_for_ledger() or self._dag.grid.partial:
            return [path for path in self.replays if path.exists()]
        return self.replays

    def whole_study(self, wildcards: Wildcards) -> list[Path]:
        """What a paper or a card rests on. With the ledger, its compute is the report's."""
        grid = self._dag.grid
        with exit_on_user_error():
            if left_out := len(grid.runs) - len(grid.selected()):
                raise UserError(
                    f"`paper` and `cards` need every run, but only_arms, only_seeds or only_tasks "
                    f"leaves out {left_out} of {len(grid.runs)}. Take these keys out, or ask for "
                    "neither."
                )
        return [self._dag.summaries.stats, self._dag.summaries.ledger_csv]

    def figure_inputs(self, wildcards: Wildcards) -> list[Path]:
        return figure_files(self._dag.study, self._figures[wildcards.name], self._dag.runs())

    def caption(self, wildcards: Wildcards) -> str:
        """As reStructuredText without markup."""
        caption = " ".join(self._figures[wildcards.name].caption.split())
        return re.sub(r"[\\*`_|\[:@]", r"\\\g<0>", caption)

    def category(self, wildcards: Wildcards) -> str:
        return self._figures[wildcards.name].category
