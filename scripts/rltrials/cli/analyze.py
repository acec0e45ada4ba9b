"""`rltrials analyze`, which compares the arms in anyone's logs and needs no plan."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rltrials.api.settings.yaml_reader import parse_yaml
from rltrials.cli import log_options
from rltrials.importers.files import readable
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
    where: log_options.Where = None,
    header: log_options.Header = None,
    final: log_options.Final = None,
    wide: log_options.Wide = False,
    run_names: log_options.RunNames = None,
    baseline: Annotated[
        list[str] | None, Option(metavar="ARM", help="An arm that is a baseline. May be repeated.")
    ] = None,
    lower_is_better: Annotated[
        bool, Option("--lower-is-better", help="An arm wins with a lower score.")
    ] = False,
    lower_is_better_on: Annotated[
        list[str] | None,
        Option(metavar="METRIC", help="The same for a hypothesis's metric. May be repeated."),
    ] = None,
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
    hypothesis: Annotated[
        list[str] | None,
        Option(
            help="A claim as in a plan, like '{id: H1, arm: new, beats: old}'. May be repeated."
        ),
    ] = None,
    score: log_options.Score = None,
    tasks: log_options.Tasks = None,
    held_out: log_options.HeldOutTasks = None,
    figures: Annotated[bool, Option(help="Write the figures, the report and paper/.")] = True,
) -> None:
    """Compare the arms in anyone's logs or scores, and write a report."""
    source = log_options.log_flags(
        scores,
        columns,
        key=metric,
        where=where,
        header=header,
        final=final,
        wide=wide,
        run_names=run_names,
        decimal=decimal,
        censored_at=censored_at,
    )

    from rltrials.notebook.analysed import Analysed
    from rltrials.notebook.analyzing import analyze

    found = analyze(
        source,
        source.key,
        hypotheses=[_hypothesis(text) for text in hypothesis or ()],
        analysis=log_options.choices(score, tasks),
        baseline=baseline or (),
        held_out=held_out or (),
        lower_is_better=[*([source.key] if lower_is_better else ()), *(lower_is_better_on or ())],
        best=best,
        step=step,
        independent_tasks=independent_tasks,
        reference_scores=reference_scores or None,
    ).source
    assert isinstance(found, Analysed)
    command = ["rltrials", *(redact_text(readable(word)) for word in sys.argv[1:])]
    found.write(files := SummaryPaths(out), command, figures)
    print_results(found.stats)
    for note in found.notes:
        typer.echo(f"\n{note}")
    written = files.report if figures else files.stats
    typer.echo(f"\nThis analysis is exploratory. See {readable(str(written))}")


def _hypothesis(text: str) -> dict[str, Any]:
    return parse_yaml(readable(text), "--hypothesis")
