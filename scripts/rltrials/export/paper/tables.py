"""The tables of a paper. Each number in them is also a macro, as both come from `values`."""

from collections.abc import Mapping, Sequence

from rltrials.export.paper.layout import Table
from rltrials.export.paper.macros import Name, Values, column_name, comparison_name, compute_name
from rltrials.plan.study import Study
from rltrials.reporting.methods import NONE, settings, varied_settings
from rltrials.reporting.tuning import tuning_table
from rltrials.storage import ledger
from rltrials.storage.attempts import Attempt
from rltrials.storage.stats import Stats


class Tables:
    def __init__(self, study: Study, stats: Stats, values: Values) -> None:
        self._study, self._stats, self._values = study, stats, values
        metric = study.grid.metrics[study.plan.metric]
        self._metric = metric.label + " (lower is better)" * metric.lower_is_better

    def scores(self) -> Table:
        rows = {}
        for name, arm in self._stats.arms.items():
            marks = ", ".join(
                mark for mark in ("baseline", "unstable", "excluded") if getattr(arm, mark)
            )
            rows[f"{name} ({marks})" if marks else name] = ("arm", name)
        columns = {"Seeds": "n", "IQM": "iqm", "95% interval": "iqm_ci", "Mean": "mean"}
        if self._stats.any_failed:
            columns["Failed runs"] = "failed_runs"
        if len(self._stats.tasks) > 1:
            columns["Median over tasks"] = "median"
        if self._study.grid.metrics[self._study.plan.metric].best is not None:
            columns["Optimality gap"] = "optimality_gap"
        caption = (
            f"{self._metric} of the final policies. IQM is the interquartile mean over seeds, with "
            "its bootstrap interval."
        )
        if self._stats.any_failed:
            caption += " A failed run scores the floor."
        if any(arm.constant for arm in self._stats.arms.values()):
            caption += " A constant baseline is played once, and has no interval."
        return self._table(caption, "Arm", rows, columns)

    def hypotheses(self) -> Table:
        rows = []
        for entry in self._stats.comparisons:
            name = comparison_name(entry)
            claim = f"{entry.a} against {entry.b}"
            claim = claim if entry.id is None else f"{entry.id}: {entry.claim}"
            estimate = "step_ratio" if entry.step_ratio else "probability_of_improvement"
            keys = (
                "difference",
                "difference_ci",
                estimate,
                f"{estimate}_ci",
                "p_adjusted",
                "outcome",
            )
            rows.append([claim, *(self._values[*name, key] for key in keys)])
        caption = (
            f"{'Hypotheses' if self._study.plan.hypotheses else 'Comparisons'} and their verdicts. "
            "The difference is that of the IQMs, or of the means for a margin or a factor. "
            "P is the probability that a run of the first arm ends better than a run of the "
            "second, and the verdict speaks of the first. The p-values are Holm-adjusted."
        )
        title = "P"
        if any(claim.faster_than for claim in self._study.plan.hypotheses):
            title = "P or ratio"
            caption += (
                " A claim of speed has the ratio of the two arms' median steps in place of P, or "
                "its bounds where runs never reached the score."
            )
        return Table(
            caption,
            ["Comparison", "Diff.", "95% interval", title, "95% interval", "p", "Verdict"],
            rows,
        )

    def seeds(self) -> Table:
        arms = [name for name, arm in self._stats.arms.items() if not arm.constant]
        seeds = sorted({seed for arm in arms for seed in self._stats.arms[arm].scores}, key=int)
        rows = [
            [arm, *(self._values.get(("arm", arm, "seed", seed), NONE) for seed in seeds)]
            for arm in arms
        ]
        caption = f"{self._metric} of each final policy, by training seed."
        return Table(caption, ["Arm", *seeds], rows)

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

    def paired(self) -> Table:
        rows: dict[str, Name] = {
            f"{pair.arm} \u2212 {pair.baseline}": ("paired", pair.arm, pair.baseline)
            for pair in self._stats.paired
        }
        columns = {"Mean": "mean_difference", "95% interval": "mean_difference_ci"}
        columns |= {"d": "cohens_d", "Wins": "win_rate", "Ties": "tie_rate"}
        caption = (
            "Each arm minus each baseline on the same episodes. With Cohen's d and the shares of "
            f"wins and ties, on {self._study.plan.metric}. These count episodes, so they describe "
            "these particular policies, and are no part of any verdict."
        )
        return self._table(caption, "Difference", rows, columns)

    def shared_settings(self) -> Table:
        varied, arm = varied_settings(self._study), next(iter(self._study.grid.arms.values()))
        rows = [[key, value] for key, value in settings(arm).items() if key not in varied]
        return Table("Settings of all arms. Defaults are included.", ["Setting", "Value"], rows)

    def arm_settings(self) -> Table:
        varied = varied_settings(self._study)
        rows = [
            [arm, *(self._values.get(("arm", arm, key), NONE) for key in varied)]
            for arm in self._study.grid.arms
            if varied
        ]
        return Table("Settings in which the arms differ.", ["Arm", *varied], rows)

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

    def _table(
        self, caption: str, corner: str, rows: Mapping[str, Name], columns: Mapping[str, str]
    ) -> Table:
        cells = [
            [title, *(self._values[*name, key] for key in columns.values())]
            for title, name in rows.items()
        ]
        return Table(caption, [corner, *columns], cells)
