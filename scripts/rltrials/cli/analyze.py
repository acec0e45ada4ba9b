"""`rltrials analyze`, which compares the arms in anyone's logs and needs no plan."""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rltrials.errors import UserError
from rltrials.importers.files import readable
from rltrials.importers.source import LogFlags
from rltrials.reporting.terminal import print_results
from rltrials.settings.base import validate
from rltrials.storage.paths import FIGURE_FORMATS, SummaryPaths
from rltrials.storage.stats import Stats


def analyze(
    scores: Annotated[
        list[str],
        Argument(help="Files, folders, or quoted patterns such as 'runs/{arm}/{task}/{seed}'."),
    ],
    metric: Annotated[str, Option(help="The column, key or tag to compare.")],
    out: Annotated[Path, Option(help="The folder for stats.json and figures/.")],
    columns: Annotated[
        list[str] | None,
        Option(help="Columns with other names than usual, as arm=agent,step=frame."),
    ] = None,
    final: Annotated[
        str | None,
        Option(help="A run's score: its `last` value, or its mean over the last `10%` of steps."),
    ] = None,
    wide: Annotated[bool, Option("--wide", help="The table has a column for each arm.")] = False,
    run_names: Annotated[
        str | None, Option(help="A pattern such as '{arm}_{seed}' for the runs in a table.")
    ] = None,
    baseline: Annotated[
        list[str] | None, Option(help="An arm that is a baseline. May be repeated.")
    ] = None,
    lower_is_better: Annotated[bool, Option("--lower-is-better")] = False,
    best: Annotated[
        float | None,
        Option(help="The score with no optimality gap.", show_default="1, or 0 if lower is better"),
    ] = None,
    censored_at: Annotated[
        float | None, Option(help="For a time to an event: the score of a blank or null.")
    ] = None,
    step: Annotated[int | None, Option(min=0, help="Use no scores after this step.")] = None,
    independent_tasks: Annotated[
        bool, Option("--independent-tasks", help="Each task had its own runs, as in Atari.")
    ] = False,
    decimal: Annotated[
        str | None, Option(help="The decimal mark of a table that leaves it in doubt.")
    ] = None,
    figures: Annotated[bool, Option(help="Draw the figures.")] = True,
) -> None:
    """Compare all pairs of arms in anyone's logs or scores, and write stats.json and figures."""
    if best is None:
        best = 0.0 if lower_is_better else 1.0
    if not math.isfinite(best):
        raise UserError(f"--best must be a finite number, got {best}.")
    source = _source(
        scores,
        key=metric,
        columns=",".join(columns) if columns else None,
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

    meaning = Metric(source.key.replace("_", " "), lower_is_better, best, censored_at)
    rows, episodes, run_per_task = import_scores(source, step=step)
    baselines = [readable(name) for name in baseline or ()]
    design = infer_design(rows, meaning, baselines, independent_tasks or run_per_task)
    stats = summarise(rows, episodes, design)
    try:
        stats.write(SummaryPaths(out).stats)
        if figures:
            _draw_all(stats, SummaryPaths(out))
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
    typer.echo(f"\nThis analysis is exploratory. See {readable(str(SummaryPaths(out).stats))}")


def _source(paths: list[str], **options: object) -> LogFlags:
    given = {
        name: readable(value) if isinstance(value, str) else value
        for name, value in options.items()
        if value is not None
    }
    source = validate(LogFlags, {"files": [readable(str(path)) for path in paths], **given})
    # A path must reach the system as it came, whatever its bytes and its spaces.
    return source.model_copy(update={"files": tuple(map(str, paths))})


def _draw_all(stats: Stats, summaries: SummaryPaths) -> None:
    from rltrials.figures.base import FigureData
    from rltrials.figures.render import save_figure
    from rltrials.figures.standard import STANDARD_FIGURES

    for name, figure in STANDARD_FIGURES.items():
        if stats.paired or not figure.paired:
            save_figure(figure, FigureData(stats), summaries, name)
        else:  # One left by an earlier analysis would pass for part of this one.
            for suffix in FIGURE_FORMATS:
                summaries.figure(name, suffix).unlink(missing_ok=True)
