"""The tables of a paper that need a study's plan and records, besides its statistics."""

from collections.abc import Sequence

from rltrials.export.paper.layout import Table
from rltrials.export.paper.macros import Name, Values, arm_name, column_name, compute_name
from rltrials.export.paper.tables import Tables
from rltrials.plan.study import Study
from rltrials.reporting.methods import NONE, settings, varied_settings
from rltrials.reporting.tuning import tuning_table
from rltrials.storage import ledger
from rltrials.storage.attempts import Attempt
from rltrials.storage.stats import Stats


class StudyTables(Tables):
    def __init__(self, study: Study, stats: Stats, values: Values) -> None:
        super().__init__(stats, values)
        self._study = study

    def metrics(self) -> Table:
        arms = list(self._stats.arms)
        rows = [
            [metric.label, *(self._values["arm", arm, "metric", name] for arm in arms)]
            for name, metric in self._study.grid.metrics.items()
        ]
        caption = "Every metric of the final policies. These means over seeds test nothing."
        if self._stats.any_failed:
            caption += " They leave out the runs that failed."
        if any(metric.censored_at is not None for metric in self._study.grid.metrics.values()):
            caption += " A time to an event counts an episode without it at the limit."
        return Table(caption, ["Metric", *arms], rows)

    def shared_settings(self) -> Table:
        varied, arm = varied_settings(self._study), next(iter(self._study.grid.arms.values()))
        rows = [[key, value] for key, value in settings(arm).items() if key not in varied]
        return Table("Settings of all arms. Defaults are included.", ["Setting", "Value"], rows)

    def arm_settings(self) -> Table:
        varied = varied_settings(self._study)
        keys = ["steps"] * bool(self._study.plan.suite) + varied
        rows = [
            [str(arm), *(self._values.get((*arm_name(arm), key), NONE) for key in keys)]
            for arm in self._study.grid.trained_arms()
            if keys
        ]
        return Table("Settings in which the arms differ.", ["Arm", *keys], rows)

    def tuning(self) -> Table:
        header, *found = tuning_table(self._study) or [["Arm"]]
        rows: dict[str, Name] = {row[0]: ("tuning", row[0]) for row in found}
        columns = {title: column_name(title) for title in header[1:]}
        return self._table("Each arm's best tuning trial.", header[0], rows, columns)

    def compute(self, attempts: Sequence[Attempt]) -> Table:
        rows = {row[0]: compute_name(row[0]) for row in ledger.totals(attempts)}
        columns = {title: column_name(title) for title in ledger.TOTALS[1:]}
        caption = "Compute, in hours, summed over all attempts."
        return self._table(caption, ledger.TOTALS[0], rows, columns)
