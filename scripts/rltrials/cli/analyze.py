"""`rltrials analyze`, which compares the arms in anyone's logs and needs no plan."""

import math
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rltrials.cli import log_options
from rltrials.errors import UserError
from rltrials.importers.files import readable
from rltrials.plan.references import BUNDLED, References, ReferenceTable
from rltrials.report.redaction import redact_text
from rltrials.report.terminal import print_results
from rltrials.storage.paths import SummaryPaths


def analyze(
    scores: Annotated[
        list[str],
        Argument(
            metavar="SCORES...",
            help="Files, folders, or quoted patterns such as 'runs/{arm}/{task}/{seed}'.",
        ),
    ],
    metric: Annotated[str, Option(help="The column, key or tag to compare.")],
    out: Annotated[Path, Option(help="The folder for stats.json, figures, the report and paper/.")],
    columns: log_options.Columns = None,
    final: log_options.Final = None,
    wide: log_options.Wide = False,
    run_names: log_options.RunNames = None,
    baseline: Annotated[
        list[str] | None, Option(metavar="ARM", help="An arm that is a baseline. May be repeated.")
    ] = None,
    lower_is_better: Annotated[
        bool, Option("--lower-is-better", help="An arm wins with a lower score.")
    ] = False,
    best: Annotated[
        float | None,
        Option(help="The score with no optimality gap. Default: 1, or 0 if lower is better."),
    ] = None,
    censored_at: log_options.CensoredAt = None,
    step: log_options.Step = None,
    independent_tasks: Annotated[
        bool, Option("--independent-tasks", help="Each task had its own runs, as in Atari.")
    ] = False,
    decimal: log_options.Decimal = None,
    reference_scores: Annotated[
        str | None, Option(help="Normalise by a CSV file of task, low and high, or by `atari`.")
    ] = None,
    figures: Annotated[bool, Option(help="Write the figures, the report and paper/.")] = True,
) -> None:
    """Compare all pairs of arms in anyone's logs or scores, and write a report."""
    if best is None:
        best = 0.0 if lower_is_better else 1.0
    if not math.isfinite(best):
        raise UserError(f"--best must be a finite number, got {best}.")
    source = log_options.log_flags(
        scores,
        columns,
        key=metric,
        final=final,
        wide=wide,
        run_names=run_names,
        decimal=decimal,
        censored_at=censored_at,
    )

    from rltrials.analysis.infer_design import infer_design
    from rltrials.analysis.logs import import_scores
    from rltrials.analysis.stats import summarise
    from rltrials.api.environment import Metric
    from rltrials.report.without_plan import write_analysis

    meaning = Metric(source.key.replace("_", " "), lower_is_better, best, censored_at)
    rows, episodes, run_per_task = import_scores(source, Path(), step, independent_tasks)
    baselines = [readable(name) for name in baseline or ()]
    design = infer_design(rows, meaning, baselines, run_per_task)
    if reference_scores:
        design = replace(design, references=_references(reference_scores, set(rows.keys.task)))
    stats = summarise(rows, episodes, design)
    command = ["rltrials", *(redact_text(readable(word)) for word in sys.argv[1:])]
    try:
        write_analysis(SummaryPaths(out), design, stats, command, figures)
    except OSError as error:
        raise UserError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from None
    print_results(stats)
    if run_per_task and not independent_tasks:
        typer.echo("\nEach task has runs of its own here, which implies --independent-tasks.")
    elif len(stats.tasks) > 1 and stats.comparisons and not stats.independent_tasks:
        typer.echo(
            "\nEach seed counted once, as one run that played every task. "
            "If each task had its own training runs, add --independent-tasks."
        )
    written = SummaryPaths(out).report if figures else SummaryPaths(out).stats
    typer.echo(f"\nThis analysis is exploratory. See {readable(str(written))}")


def _references(source: str, tasks: Iterable[str]) -> References:
    table = ReferenceTable(BUNDLED.get(source, Path(source)))
    if "" in tasks:
        raise UserError(
            "--reference-scores needs the task of each score. Name it with "
            "`--columns task=COLUMN`, or with {task} in a path pattern."
        )
    return {task: table.find(task) for task in sorted(tasks)}
