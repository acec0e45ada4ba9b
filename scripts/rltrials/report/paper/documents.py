"""The files of the paper export."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path

import jinja2

from rltrials.analysis.design import Design
from rltrials.analysis.evaluations import final_entries
from rltrials.api.figures.base import Figure
from rltrials.report import tables
from rltrials.report.figures.catalog import study_figures
from rltrials.report.paper.destination import paper_name
from rltrials.report.paper.latex import key, latex_table, tex, tex_with_code
from rltrials.report.paper.macros import (
    Values,
    arm_name,
    comparison_name,
    stats_values,
    study_values,
)
from rltrials.report.tables import tuning_table
from rltrials.report.text.methods import (
    methods,
    provenance,
    registration,
    settings,
    varied_settings,
)
from rltrials.report.text.statistics import statistics
from rltrials.report.text_table import TextTable
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.files import write_text
from rltrials.storage.paths import SummaryPaths
from rltrials.storage.stats import Stats
from rltrials.study.study import Study
from rltrials.words import NONE, counted


def write_paper(study: Study, folder: Path) -> None:
    """Fill an empty folder."""
    stats, attempts = Stats.read(study.summaries.stats), read_attempts(study.grid.paths)
    named = stats_values(stats) | study_values(study, attempts)
    name = paper_name(study)
    means = tables.means_by_metric(stats, study.grid.metrics, final_entries(study))
    texts = {
        "methods": _paragraph(methods(study, stats)),
        "metrics": _tables(name, metrics=means),
        "settings": _tables(name, arms=arm_settings(study, named), settings=shared_settings(study)),
        "tuning": _tables(name, tuning=tuning_table(study)),
        "compute": _compute(named, attempts) + _tables(name, compute=tables.hours(attempts)),
    }
    _write(folder, name, stats, named, study_figures(study.grid), study.summaries, texts)


def write_analysis_paper(
    summaries: SummaryPaths,
    design: Design,
    stats: Stats,
    figures: Mapping[str, Figure],
    name: str,
    folder: Path,
) -> None:
    """The same files for scores from elsewhere, less those about settings and compute."""
    named = stats_values(stats) | {("question",): ""}
    texts = {"methods": _paragraph([*statistics(design, stats), *registration(None)])}
    _write(folder, name, stats, named, figures, summaries, texts)


def _write(
    folder: Path,
    name: str,
    stats: Stats,
    named: Values,
    figures: Mapping[str, Figure],
    summaries: SummaryPaths,
    texts: dict[str, str],
) -> None:
    findings = [("" if c.id is None else f"{c.id}: ") + c.sentence for c in stats.comparisons]
    macros = [f"\\rldefine{{{key([name, *parts])}}}{{{tex(named[parts])}}}\n" for parts in named]
    texts["macros"] = _template("commands.tex") + "".join(macros)
    texts["findings"] = _paragraph(findings) + _paragraph(stats.warnings)
    scores = tables.scores(stats)
    results = {
        "scores": scores if stats.any_failed else scores.without("Failed runs"),
        "tasks": tables.scores_by_task(stats),
        "hypotheses": hypotheses(stats, named),
        "seeds": tables.scores_by_seed(stats),
        "paired": tables.paired(stats, tests=False),
    }
    # Each is written even if it is empty, so that a paper which inputs it still compiles.
    texts |= {file: _tables(name, **{file: table}) for file, table in results.items()}
    for stem, figure in figures.items():
        texts[f"figures/{stem}"] = _figure(stem, figure.caption, f"fig:{key([name, stem])}")
    main = jinja2.Template(_template("main.tex.j2"), "<%", "%>", "<<", ">>", "<#", trim_blocks=True)
    page = main.render(title=tex(name), name=key([name]), figures=figures, study="compute" in texts)
    for file, text in (texts | {"main": page + "\n"}).items():
        write_text(folder / f"{file}.tex", text)
    for stem in figures:
        shutil.copyfile(summaries.figure(stem, "pdf"), folder / f"figures/{stem}.pdf")


def _tables(study: str, **by_label: TextTable) -> str:
    return "".join(latex_table(it, f"tab:{key([study, label])}") for label, it in by_label.items())


def _template(name: str) -> str:
    return (
        resources.files("rltrials.report").joinpath("templates", name).read_text(encoding="utf-8")
    )


def _paragraph(sentences: Iterable[str]) -> str:
    lines = "\n".join(map(tex, sentences))
    # Names and hashes have no hyphens, so lines need room to stretch.
    return f"{{\\emergencystretch=.5\\linewidth\n{lines}\n\\par}}\n\n" if lines else ""


def _figure(name: str, caption: str, label: str) -> str:
    lines = (
        *(r"\begin{figure}[!htbp]", r"\centering"),
        # LaTeX knows the folder of the file that it is reading, wherever a paper keeps it.
        rf"\rlfigure{{\CurrentFilePath/{name}.pdf}}",
        rf"\caption{{{tex_with_code(caption)}}}\label{{{label}}}",
        r"\end{figure}",
    )
    return "\n".join(lines) + "\n"


def _compute(named: Values, attempts: Sequence[Attempt]) -> str:
    wall, cpu, gpu = (named["compute", "total", f"{clock}_h"] for clock in ("wall", "cpu", "gpu"))
    unfinished = named["compute", "total", "unfinished"]
    summary = (
        f"The study took {cpu} CPU hours and {gpu} GPU hours, in {wall} hours of wall time summed "
        f"over {counted(len(attempts), 'attempt')} at its jobs, of which {unfinished} did not "
        "finish. This counts all preparation, training and evaluation that ran under the study's "
        "name, also of runs that were later dropped from the plan."
    )
    facts = (
        f"{title}: {'; '.join(found)}." for title, found in provenance(attempts).items() if found
    )
    return _paragraph([summary]) + "".join(_paragraph([fact]) for fact in facts)


def hypotheses(stats: Stats, values: Values) -> TextTable:
    rows = [["Comparison", "Effect", "Estimate", "95% interval", "p", "Verdict"]]
    keys = ("effect_name", "effect", "effect_ci", "p_adjusted", "outcome")
    for entry in stats.comparisons:
        claim = f"{entry.id}: {entry.claim}" if entry.id else entry.name
        rows.append([claim, *(values[*comparison_name(entry), key] for key in keys)])
    stated = any(entry.id for entry in stats.comparisons)
    caption = (
        f"{'Hypotheses' if stated else 'Comparisons'} and their verdicts, each with the effect "
        "that its test is about. The verdict speaks of the first arm, and the p-values are "
        "Holm-adjusted."
    )
    if any(entry.step_ratio for entry in stats.comparisons):
        caption += " A ratio has only bounds where runs never reached the score."
    return TextTable.of(rows, caption)


def shared_settings(study: Study) -> TextTable:
    varied, arm = varied_settings(study), next(iter(study.grid.arms.values()))
    rows = [[key, value] for key, value in settings(arm).items() if key not in varied]
    caption = "Settings of all arms. Defaults are included."
    return TextTable.of([["Setting", "Value"], *rows], caption)


def arm_settings(study: Study, values: Values) -> TextTable:
    keys = varied_settings(study)
    if study.plan.suite:
        keys = ["steps", *keys]
    rows = [
        [str(arm), *(values.get((*arm_name(arm), key), NONE) for key in keys)]
        for arm in study.grid.trained_arms()
        if keys
    ]
    return TextTable.of([["Arm", *keys], *rows], "Settings in which the arms differ.")
