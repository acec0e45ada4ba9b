"""What the tables of results hold, wherever they are shown."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from rltrials.analysis.design import Design
from rltrials.analysis.evaluations import final_mean
from rltrials.api.environment import Metric
from rltrials.report.text.wording import (
    comparison_label,
    failed_runs,
    gap_note,
    interval_name,
    look_cell,
    marked,
    metric_title,
    pooled_words,
    range_note,
    titled,
)
from rltrials.report.text_table import (
    Cell,
    Numeral,
    TextTable,
    numeral,
    numerals,
)
from rltrials.storage.runs import TaskResult
from rltrials.storage.stats import ArmStats, Comparison, Stats, in_seed_order
from rltrials.words import NONE, capitalised, in_sentence, number, span

Row = list[Cell | str]
DETAILS = ("Median over tasks", "Optimality gap")
"""The columns of scores that a short summary leaves out."""


def scores(
    stats: Stats,
    distinct: Mapping[str, int | None] | None = None,
    digits: int | None = None,
    iqm_title: str = "IQM",
) -> TextTable:
    """`distinct` has each arm's fewest distinct episodes."""
    if stats.only_fixed:
        return _fixed_scores(stats, digits)
    columns: dict[str, Callable[[ArmStats], str]] = {
        "Seeds": lambda arm: "constant" if arm.constant else Numeral(span(arm.seed_counts)),
        iqm_title: lambda arm: numeral(arm.iqm, digits),
        interval_name(stats).capitalize(): lambda arm: (
            "" if arm.constant else numerals(arm.iqm_ci, digits)
        ),
        "Mean": lambda arm: numeral(arm.mean, digits),
    }
    if len(stats.pooled_tasks) > 1:
        columns["Median over tasks"] = lambda arm: numeral(arm.median, digits)
    if stats.falls_short:
        columns["Optimality gap"] = lambda arm: numeral(arm.optimality_gap, digits)
    columns["Failed runs"] = lambda arm: Numeral(failed_runs(arm))
    header: Row = ["Arm", *columns]
    rows: dict[str, Row] = {
        name: [_arm(name, stats), *(cell(arm) for cell in columns.values())]
        for name, arm in stats.arms.items()
    }
    if distinct and any(distinct.values()):
        header.append("Distinct episodes")
        for name, row in rows.items():
            row.append(numeral(distinct.get(name)))
    over = "seeds and tasks" if len(stats.pooled_tasks) > 1 else "seeds"
    first = f"{_final_score(stats)}. IQM is the interquartile mean over {over}."
    caption = " ".join(filter(None, [first, range_note(stats), gap_note(stats)]))
    if stats.any_failed:
        caption += " A failed run scores the floor."
    if any(arm.constant for arm in stats.arms.values()):
        caption += " A constant baseline is played once, and has no interval."
    return TextTable.of([header, *rows.values()], caption)


def _fixed_scores(stats: Stats, digits: int | None) -> TextTable:
    rows: list[Row] = [["Arm", f"Mean {stats.label(stats.metric)}", "95% interval"]]
    for name, arm in stats.arms.items():
        ends = numerals(arm.mean_ci, digits) if arm.fixed else ""
        rows.append([_arm(name, stats), numeral(arm.mean, digits), ends])
    caption = f"{metric_title(stats)}{pooled_words(stats)}. " + (
        "Each interval is over questions. Two may overlap where the paired verdict is clear."
        if any(arm.mean_ci for arm in stats.arms.values())
        else "A model has no seeds, and the plan draws no interval over questions."
    )
    return TextTable.of(rows, caption)


def scores_by_task(
    stats: Stats, digits: int | None = None, corner: str = "Task", intervals: bool = True
) -> TextTable:
    """Without rows, if it would only repeat the table of scores."""

    def cell(arm: ArmStats, task: str) -> Cell:
        own = arm.tasks[task]
        notes = (
            [numerals(own.mean_ci, digits)]
            if intervals and own.mean_ci and not arm.constant
            else []
        )
        if own.failed:
            notes.append(f"{len(own.failed)} failed")
        return Cell(numeral(own.mean, digits), notes)

    header: Row = [corner, *_headings(stats)]
    ends = f", with its {interval_name(stats, by_task=True)}" if intervals else ""
    raw = ", raw" if stats.references else ""
    caption = f"{titled(stats.raw_label, stats)} by task{raw}. Each is a mean over seeds{ends}."
    if stats.references:
        header += ["Low", "High"]
        caption += " Pooled scores are normalised so that low is 0 and high is 1."
    rows: list[Row] = []
    if len(stats.tasks) > 1 or stats.references:
        for task in stats.tasks:
            scale = (numeral(end, 5) for end in stats.references.get(task, ()))
            rows.append(
                [_task(task, stats), *(cell(arm, task) for arm in stats.arms.values()), *scale]
            )
    return TextTable.of([header, *rows], caption)


def ablation(stats: Stats, design: Design) -> TextTable:
    """Without rows, unless two arms trained."""
    from rltrials.analysis.ablation import full_method, mean_difference  # It loads SciPy.

    header: Row = ["Arm", "Mean", "Difference", "95% interval"]
    if (full := full_method(stats)) is None:
        return TextTable.of([header])
    rows: dict[str, Row] = {full: [_arm(full, stats), numeral(stats.arms[full].mean), "", ""]}
    for name, arm in stats.arms.items():
        if not (name in rows or arm.baseline or arm.excluded):
            gap, ends = mean_difference(stats, design, name, full)
            signed = Numeral(f"{'+' if gap > 0 else ''}{numeral(gap)}")
            rows[name] = [_arm(name, stats), numeral(arm.mean), signed, numerals(ends)]
    caption = (
        f"{_final_score(stats)}, as a mean over seeds, and each arm's mean minus that of "
        f"{stats.label(full)}. Each interval is over seeds, is not adjusted for the other "
        "comparisons, and is no verdict."
    )
    if any(1 in stats.arms[name].seed_counts for name in rows):
        caption += " A single seed has no interval."
    if any(stats.arms[name].failed for name in rows):
        caption += " A failed run scores the floor."
    stated = {
        name: [
            entry for entry in stats.comparisons if entry.id and {name, full} == {*entry.weights}
        ]
        for name in rows.keys() - {full}
    }
    if any(stated.values()):
        header.append("Hypotheses")
        for name, row in rows.items():
            row.append(", ".join(entry.name for entry in stated.get(name, ())))
        caption += " The hypotheses that compare the two have their own effects and verdicts."
    return TextTable.of([header, *rows.values()], caption)


def further_metrics(stats: Stats) -> TextTable:
    """A row for each arm, or for each metric if those are more. It has none without any."""
    arms = [name for name, arm in stats.arms.items() if arm.metrics]
    names = [name for name in stats.metrics if any(name in stats.arms[it].metrics for it in arms)]

    def cell(arm: ArmStats, name: str) -> Cell:
        if not (own := arm.metrics.get(name)):
            return Cell(NONE)
        notes = [numerals(own.iqm_ci)] if own.iqm_ci and not arm.constant else []
        return Cell(numeral(own.iqm), notes)

    titles = [metric_title(stats, name) for name in names]
    cells = [[cell(stats.arms[arm], name) for name in names] for arm in arms]
    rows: list[Row] = [["Arm", *titles]]
    rows += [[_arm(arm, stats), *own] for arm, own in zip(arms, cells, strict=True)]
    if len(names) > max(len(arms), 4):
        rows = [["Metric", *_headings(stats, arms)], *map(list, zip(titles, *cells, strict=True))]
    if stats.only_fixed:
        caption = f"Further metrics{pooled_words(stats)}."
    else:
        caption = f"Further metrics at the end of training{pooled_words(stats)}."
        caption += f" Each is an IQM, with its {interval_name(stats)}."
    if len(stats.pooled_tasks) > 1:
        caption += " The tasks' raw values are pooled."
    if stats.any_failed:
        caption += " A failed run scores the floor."
    return TextTable.of(rows, caption)


def scores_by_seed(stats: Stats) -> TextTable:
    """A row for each run instead, if tasks have seeds of their own."""

    def cell(arm: ArmStats, seed: str, task: str | None = None) -> str:
        if seed in arm.copies:
            return f"copy of {arm.copies[seed]}"
        own = arm if task is None else arm.tasks[task]
        score = numeral(own.scores.get(seed))
        return Numeral(f"{score} (failed)") if seed in map(str, own.failed) else score

    arms = {name: arm for name, arm in stats.arms.items() if not arm.constant}
    if any(arm.has_own_seeds for arm in arms.values()):
        runs: list[Row] = [
            [
                f"{seed} on {stats.task_label(task)}",
                *(cell(arm, seed, task) for arm in arms.values()),
            ]
            for task in stats.tasks
            for seed in in_seed_order(s for arm in arms.values() for s in arm.tasks[task].scores)
        ]
        caption = f"{titled(stats.raw_label, stats)} of each run at the end of training, raw."
        return TextTable.of([["Seed", *_headings(stats, arms)], *runs], caption)
    rows: list[Row] = [[seed, *(cell(arm, seed) for arm in arms.values())] for seed in stats.seeds]
    caption = f"{_final_score(stats)}, by training seed."
    if len(stats.pooled_tasks) > 1:
        caption += " Each is a mean over the tasks."
    return TextTable.of([["Seed", *_headings(stats, arms)], *rows], caption)


def means(
    stats: Stats, metrics: Mapping[str, Metric], finals: Mapping[str, Sequence[TaskResult]]
) -> TextTable:
    rows: list[Row] = [
        [
            stats.presentation.labels.get(name, capitalised(metric.label)),
            *(numeral(final_mean(finals[arm], name)) for arm in stats.arms),
        ]
        for name, metric in metrics.items()
    ]
    units = "questions" if stats.only_fixed else "seeds"
    units += " and tasks" if len(stats.pooled_tasks) > 1 else ""
    caption = f"Every metric of the final policies{pooled_words(stats)}."
    caption += f" These raw means over {units} test nothing."
    if stats.any_failed:
        caption += " They leave out the runs that failed."
    if any(metric.censored_at is not None for metric in metrics.values()):
        caption += " A time to an event counts an episode without it at the limit."
    return TextTable.of([["Metric", *_headings(stats)], *rows], caption)


def paired(stats: Stats, tests: bool = True) -> TextTable:
    header = ["Arm minus baseline", "Difference", "95% interval", "Cohen's d"]
    header += ["Win rate", "Tie rate"]
    rows = [
        [
            f"{stats.label(pair.arm)} \u2212 {stats.label(pair.baseline)}",
            numeral(pair.mean_difference),
            numerals(pair.ci),
            *map(numeral, (pair.cohens_d, pair.win_rate, pair.tie_rate)),
        ]
        for pair in stats.paired
    ]
    caption = (
        f"Each arm minus each baseline on the same episodes{pooled_words(stats)}, in "
        f"{in_sentence(stats.label(stats.metric))}. Cohen's d is the mean difference over its "
        "standard deviation, and the win rate is the share of episodes in which the arm did "
        "better. These count episodes, so they describe these particular policies, and are no part "
        "of any verdict."
    )
    if any(pair.episodes == 1 for pair in stats.paired):
        caption += " A single episode has no interval."
    if tests:
        header += ["p, paired t", "p, Wilcoxon", "p, Mann-Whitney"]
        for row, pair in zip(rows, stats.paired, strict=True):
            row += [numeral(p, 2) for p in (pair.p_t, pair.p_wilcoxon, pair.p_mann_whitney)]
        caption += " The p-values are not adjusted."
    return TextTable.of([header, *rows], caption)


def differences_by_task(stats: Stats) -> TextTable:
    entries = [entry for entry in _tested(stats) if not entry.step_ratio]
    rows: list[Row] = [
        [_task(task, stats), *(number(it.task_differences.get(task)) for it in entries)]
        for task in stats.tasks
    ]
    return TextTable.of([["Task", *(_name(it, stats) for it in entries)], *rows])


def looks(stats: Stats) -> TextTable:
    """What each look of a study with stages decided of each hypothesis."""
    stages = stats.stages
    assert stages is not None
    seeds = (min(n * stages.size, stages.most_seeds) for n in range(1, stages.looks_taken + 1))
    rows = [["Hypothesis", *(f"Look {n} ({count} seeds)" for n, count in enumerate(seeds, 1))]]
    for entry, *decisions in zip(stats.comparisons, *stages.decisions, strict=True):
        cells = [
            "" if before and before.status == now.status != "open" else look_cell(now)
            for before, now in zip([None, *decisions], decisions, strict=False)
        ]
        rows.append([comparison_label(entry, stats), *cells])
    return TextTable.of(rows)


def _final_score(stats: Stats) -> str:
    return f"{metric_title(stats)} at the end of training{pooled_words(stats)}"


def _tested(stats: Stats) -> list[Comparison]:
    return [entry for entry in stats.comparisons if entry.tested]


def _arm(name: str, stats: Stats) -> Cell:
    return Cell(marked(stats.label(name), stats.arms[name]), arm=name)


def _task(task: str, stats: Stats) -> Cell:
    return Cell(stats.task_label(task))


def _name(entry: Comparison, stats: Stats) -> str:
    return entry.id or f"{stats.label(entry.a)} \u2212 {stats.label(entry.b)}"


def _headings(stats: Stats, arms: Iterable[str] | None = None) -> Iterator[Cell]:
    for name in stats.arms if arms is None else arms:
        yield Cell(stats.label(name), stats.arms[name].source_marks, name)
