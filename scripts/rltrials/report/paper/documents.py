"""The files of the paper export."""

import shutil
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path

import jinja2

from rltrials.analysis.evaluations import final_entries
from rltrials.report import tables
from rltrials.report.contents import Contents
from rltrials.report.paper.destination import paper_name
from rltrials.report.paper.latex import key, latex_table, tex, tex_with_code
from rltrials.report.paper.macros import Values, comparison_name, stats_values, study_values
from rltrials.report.text.methods import methods, provenance, registration
from rltrials.report.text.statistics import statistics
from rltrials.report.text.wording import comparison_label
from rltrials.report.text_table import TextTable
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.files import write_text
from rltrials.storage.stats import Stats
from rltrials.study.versions import Versions
from rltrials.words import counted


def write_paper(contents: Contents, folder: Path) -> None:
    """Fill an empty folder. Scores from elsewhere have no files about settings or compute."""
    study, stats, figures = contents.study, contents.stats, contents.figures
    name, named = paper_name(study) if study else contents.name, stats_values(stats)
    scores = tables.scores(stats)
    if not stats.any_failed:
        scores = scores.without("Failed runs")
    findings = [f"{c.id}: {c.sentence}" if c.id else c.sentence for c in stats.comparisons]
    # Each is written even if it is empty, so that a paper which inputs it still compiles.
    texts = {
        "findings": _paragraph(findings) + _paragraph(stats.warnings),
        "scores": _tables(name, scores=scores),
        "ablation": _tables(name, ablation=tables.ablation(stats, contents.design)),
        "tasks": _tables(name, tasks=tables.scores_by_task(stats)),
        "hypotheses": _tables(name, hypotheses=_hypotheses(stats, named)),
        "seeds": _tables(name, seeds=tables.scores_by_seed(stats)),
        "paired": _tables(name, paired=tables.paired(stats, tests=False)),
    }
    if study:
        attempts, finals = read_attempts(study.paths, study.grid.owners), final_entries(study)
        named |= study_values(study, attempts, finals)
        arms, shared = tables.arm_settings(study, stats), tables.shared_settings(study)
        texts |= {
            "methods": _paragraph(methods(study, stats)),
            "metrics": _tables(
                name,
                further=tables.further_metrics(stats),
                metrics=tables.means(stats, study.grid.metrics, finals),
            ),
            "settings": _tables(name, arms=arms, settings=shared),
            "tuning": _tables(name, tuning=tables.labelled(tables.tuning(study), stats)),
            "compute": _compute(named, attempts, Versions(study.grid).counted())
            + _tables(name, compute=tables.labelled(tables.hours(attempts), stats)),
        }
    else:
        named["question",] = ""
        texts["methods"] = _paragraph(
            [*statistics(contents.design, stats), *registration(stats.registered)]
        )
    macros = [f"\\rldefine{{{key([name, *parts])}}}{{{tex(named[parts])}}}\n" for parts in named]
    texts["macros"] = _template("commands.tex") + "".join(macros)
    main = jinja2.Template(_template("main.tex.j2"), "<%", "%>", "<<", ">>", "<#", trim_blocks=True)
    page = main.render(title=tex(name), name=key([name]), figures=figures, study=study)
    texts["main"] = f"{page}\n"
    for stem, text in texts.items():
        write_text(folder / f"{stem}.tex", text)
    for stem, figure in figures.items():
        text = _figure(stem, figure.describe(stats), f"fig:{key([name, stem])}")
        write_text(folder / f"figures/{stem}.tex", text)
        shutil.copyfile(contents.files.figure(stem, "pdf"), folder / f"figures/{stem}.pdf")


def _hypotheses(stats: Stats, values: Values) -> TextTable:
    """It is filled from the macros, so that a paper's text and its table agree."""
    rows = [["Comparison", "Effect", "Estimate", "95% interval", "p", "Verdict"]]
    keys = ("effect_name", "effect", "effect_ci", "p_adjusted", "outcome")
    for entry in stats.comparisons:
        claim = f"{entry.id}: {entry.claim}" if entry.id else comparison_label(entry, stats)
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


def _compute(named: Values, attempts: Sequence[Attempt], made: Sequence[Attempt]) -> str:
    wall, cpu, gpu = (named["compute", "total", f"{clock}_h"] for clock in ("wall", "cpu", "gpu"))
    unfinished = named["compute", "total", "unfinished"]
    summary = (
        f"The study took {cpu} CPU hours and {gpu} GPU hours, in {wall} hours of wall time summed "
        f"over {counted(len(attempts), 'attempt')} at its jobs, of which {unfinished} did not "
        "finish. This counts all preparation, training and evaluation that ran under the study's "
        "name, also of runs that were later dropped from the plan."
    )
    facts = (
        f"{title}: {'; '.join(found)}."
        for title, found in provenance(attempts, made).items()
        if found
    )
    return _paragraph([summary]) + "".join(_paragraph([fact]) for fact in facts)
