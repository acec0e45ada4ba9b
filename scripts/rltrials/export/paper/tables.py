"""The tables of a paper. Each number in them is also a macro, as both come from `macros`."""

from collections.abc import Mapping

from rltrials.export.paper.latex import Numeral
from rltrials.export.paper.layout import Table
from rltrials.export.paper.macros import Name, Values, comparison_name
from rltrials.reporting.methods import NONE
from rltrials.reporting.wording import marked, with_source
from rltrials.storage.stats import Stats


class Tables:
    def __init__(self, stats: Stats, values: Values) -> None:
        self._stats, self._values = stats, values
        metric = stats.metrics[stats.metric]
        self._metric = metric.label + " (lower is better)" * metric.lower_is_better

    def scores(self) -> Table:
        rows: dict[str, Name] = {
            marked(name, arm): ("arm", name) for name, arm in self._stats.arms.items()
        }
        columns = {"Seeds": "n", "IQM": "iqm", "95% interval": "iqm_ci", "Mean": "mean"}
        if self._stats.any_failed:
            columns["Failed runs"] = "failed_runs"
        if len(self._stats.tasks) > 1:
            columns["Median over tasks"] = "median"
        if self._stats.falls_short:
            columns["Optimality gap"] = "optimality_gap"
        caption = (
            f"{self._metric} at the end of training. IQM is the interquartile mean over seeds, "
            "with its bootstrap interval."
        )
        if self._stats.any_failed:
            caption += " A failed run scores the floor."
        if any(arm.constant for arm in self._stats.arms.values()):
            caption += " A constant baseline is played once, and has no interval."
        return self._table(caption, "Arm", rows, columns)

    def tasks(self) -> Table:
        stats, values = self._stats, self._values

        def cell(arm: str, task: str) -> str:
            mean, ends = (values["arm", arm, "task", task, key] for key in ("mean", "mean_ci"))
            return mean if ends == NONE else Numeral(f"{mean} ({ends})")

        ends = ["low", "high"] * bool(stats.references)
        rows = [
            [
                task,
                *(cell(arm, task) for arm in stats.arms),
                *(values["task", task, e] for e in ends),
            ]
            for task in stats.tasks
            if len(stats.tasks) > 1 or ends
        ]
        caption = f"{stats.raw_label} by task, raw. Each is a mean over seeds, with its interval."
        caption += " Scores are normalised so that low is 0 and high is 1." * bool(ends)
        arms = [with_source(*arm) for arm in stats.arms.items()]
        return Table(caption, ["Task", *arms, *map(str.title, ends)], rows)

    def hypotheses(self) -> Table:
        rows = []
        for entry in self._stats.comparisons:
            name = comparison_name(entry)
            keys = ("effect_name", "effect", "effect_ci", "p_adjusted", "outcome")
            claim = f"{entry.id}: {entry.claim}" if entry.id else entry.name
            rows.append([claim, *(self._values.get((*name, key), NONE) for key in keys)])
        stated = any(entry.id for entry in self._stats.comparisons)
        caption = (
            f"{'Hypotheses' if stated else 'Comparisons'} and their verdicts, each with the effect "
            "that its test is about. The verdict speaks of the first arm, and the p-values are "
            "Holm-adjusted."
        )
        if any(entry.step_ratio for entry in self._stats.comparisons):
            caption += " A ratio has only bounds where runs never reached the score."
        header = ["Comparison", "Effect", "Estimate", "95% interval", "p", "Verdict"]
        return Table(caption, header, rows)

    def seeds(self) -> Table:
        arms = [name for name, arm in self._stats.arms.items() if not arm.constant]
        seeds = self._stats.seeds
        rows = [
            [
                with_source(arm, self._stats.arms[arm]),
                *(self._values.get(("arm", arm, "seed", seed), NONE) for seed in seeds),
            ]
            for arm in arms
        ]
        caption = f"{self._metric} at the end of training, by training seed."
        caption += " Each is a mean over the tasks." * (len(self._stats.tasks) > 1)
        return Table(caption, ["Arm", *seeds], rows)

    def paired(self) -> Table:
        rows: dict[str, Name] = {
            f"{pair.arm} \u2212 {pair.baseline}": ("paired", pair.arm, pair.baseline)
            for pair in self._stats.paired
        }
        columns = {"Mean": "mean_difference", "95% interval": "mean_difference_ci"}
        columns |= {"d": "cohens_d", "Wins": "win_rate", "Ties": "tie_rate"}
        caption = (
            "Each arm minus each baseline on the same episodes. With Cohen's d and the shares of "
            f"wins and ties, on {self._stats.metric}. These count episodes, so they describe "
            "these particular policies, and are no part of any verdict."
        )
        return self._table(caption, "Difference", rows, columns)

    def _table(
        self, caption: str, corner: str, rows: Mapping[str, Name], columns: Mapping[str, str]
    ) -> Table:
        cells = [
            [title, *(self._values[*name, key] for key in columns.values())]
            for title, name in rows.items()
        ]
        return Table(caption, [corner, *columns], cells)
