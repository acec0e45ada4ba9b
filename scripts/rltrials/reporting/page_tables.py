"""The content of the report's tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from rltrials.analysis.evaluations import final_mean
from rltrials.reporting.table_layout import Cell, Table
from rltrials.reporting.wording import compute_time, failed_runs, marked, memory, tested_effect
from rltrials.storage import ledger
from rltrials.storage.attempts import Attempt
from rltrials.storage.runs import TaskResult
from rltrials.storage.stats import ArmStats, Comparison, Stats
from rltrials.words import interval, number

Row = list[Cell | str]


def effects(stats: Stats) -> Table:
    """Narrow enough for a page, so that no p-value is split from its effect."""
    header: Row = ["Comparison", "Effect tested", Cell("Estimate", ["95% interval"]), "Adjusted p"]
    rows: list[Row] = []
    for entry in _tested(stats):
        effect, estimate, ends = tested_effect(entry)
        cells = Cell(effect, [stats.metrics[entry.metric].label]), Cell(estimate, [ends])
        rows.append([_name(entry), *cells, number(entry.p_adjusted, 2)])
    return Table.of([header, *rows])


def differences_by_task(stats: Stats) -> Table:
    entries = [entry for entry in _tested(stats) if not entry.step_ratio]
    rows = ([task, *(number(it.task_differences[task]) for it in entries)] for task in stats.tasks)
    return Table.of([["Task", *map(_name, entries)], *rows])


def scores(stats: Stats, distinct: Mapping[str, int | None]) -> Table:
    columns: dict[str, Callable[[ArmStats], str]] = {
        "IQM": lambda arm: number(arm.iqm),
        "95% interval": lambda arm: "" if arm.constant else interval(arm.iqm_ci),
        "Mean": lambda arm: number(arm.mean),
    }
    if len(stats.tasks) > 1:
        columns["Median over tasks"] = lambda arm: number(arm.median)
    if stats.falls_short:
        columns["Optimality gap"] = lambda arm: number(arm.optimality_gap)
    columns["Seeds"] = lambda arm: "constant" if arm.constant else str(arm.n)
    columns["Failed runs"] = failed_runs
    played = any(distinct.values())
    rows: list[Row] = [["Arm", *columns, *["Distinct episodes"] * played]]
    for name, arm in stats.arms.items():
        cells = [cell(arm) for cell in columns.values()] + [number(distinct.get(name))] * played
        rows.append([Cell(marked(name, arm), arm=name), *cells])
    return Table.of(rows)


def scores_by_task(stats: Stats) -> Table:
    def cell(arm: ArmStats, task: str) -> Cell:
        own = arm.tasks[task]
        notes = [interval(own.mean_ci)] if own.mean_ci and not arm.constant else []
        return Cell(number(own.mean), notes + [f"{len(own.failed)} failed"] * bool(own.failed))

    rows: list[Row] = [["Task", *_headings(stats.arms), *["Low", "High"] * bool(stats.references)]]
    for task in stats.tasks:
        ends = (number(end, 5) for end in stats.references.get(task, ()))
        rows.append([task, *(cell(arm, task) for arm in stats.arms.values()), *ends])
    return Table.of(rows)


def scores_by_seed(stats: Stats) -> Table:
    def cell(arm: ArmStats, seed: str) -> str:
        if seed in arm.copies:
            return f"copy of {arm.copies[seed]}"
        return number(arm.scores.get(seed)) + " (failed)" * (seed in map(str, arm.failed))

    arms = {name: arm for name, arm in stats.arms.items() if not arm.constant}
    rows: list[Row] = [[seed, *(cell(arm, seed) for arm in arms.values())] for seed in stats.seeds]
    return Table.of([["Seed", *_headings(arms)], *rows])


def means_by_metric(
    stats: Stats, labels: Mapping[str, str], finals: Mapping[str, Sequence[TaskResult]]
) -> Table:
    rows: list[Row] = [
        [label, *(number(final_mean(finals[name], metric)) for name in stats.arms)]
        for metric, label in labels.items()
    ]
    return Table.of([["Metric", *_headings(stats.arms)], *rows])


def paired(stats: Stats) -> Table:
    header = ["Arm minus baseline", "Difference", "95% interval", "Cohen's d", "Win rate"]
    header += ["Tie rate", "p, paired t", "p, Wilcoxon", "p, Mann-Whitney"]
    rows = (
        [
            f"{pair.arm} \u2212 {pair.baseline}",
            number(pair.mean_difference),
            interval(pair.ci),
            *map(number, (pair.cohens_d, pair.win_rate, pair.tie_rate)),
            *(number(p, 2) for p in (pair.p_t, pair.p_wilcoxon, pair.p_mann_whitney)),
        ]
        for pair in stats.paired
    )
    return Table.of([header, *rows])


def costs(attempts: Sequence[Attempt]) -> Table:
    clocks = {"Wall time": "wall_seconds", "CPU time": "cpu_seconds"}
    if any(attempt.gpu_seconds for attempt in attempts):
        clocks["GPU time"] = "gpu_seconds"
    # The ledger's own totals are in hours and MB, whatever their size.
    rows = (
        [
            *counts[:4],
            *(compute_time(sum(getattr(it, clock) for it in group)) for clock in clocks.values()),
            memory(max((attempt.peak_memory_mb for attempt in group), default=0)),
        ]
        for counts, (_, group) in zip(ledger.totals(attempts), ledger.by_arm(attempts), strict=True)
    )
    return Table.of([[*ledger.TOTALS[:4], *clocks, "Peak memory"], *rows])


def _tested(stats: Stats) -> list[Comparison]:
    return [entry for entry in stats.comparisons if entry.tested]


def _name(entry: Comparison) -> str:
    return entry.id or f"{entry.a} \u2212 {entry.b}"


def _headings(arms: Mapping[str, ArmStats]) -> Iterator[Cell]:
    return (Cell(name, arm.source_marks, name) for name, arm in arms.items())
