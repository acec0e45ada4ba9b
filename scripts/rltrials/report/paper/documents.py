"""The files of the paper export."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path

import jinja2

from rltrials.analysis.evaluations import final_entries
from rltrials.analysis.sentences import stated_effect
from rltrials.report import effort_tables, tables
from rltrials.report.contents import Contents
from rltrials.report.paper.destination import paper_name
from rltrials.report.paper.latex import key, tex, tex_with_code
from rltrials.report.paper.layout import is_one_piece, latex_table
from rltrials.report.paper.macros import Values, comparison_name, stats_values, study_values
from rltrials.report.paper.settings import search_space, settings_tables
from rltrials.report.text.answer import answer, has_many_pairs
from rltrials.report.text.methods import (
    SETTINGS_TABLE,
    SPACE_TABLE,
    methods,
    provenance,
    registration,
)
from rltrials.report.text.statistics import statistics
from rltrials.report.text.wording import comparison_label
from rltrials.report.text_table import TextTable
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.files import write_text
from rltrials.storage.stats import Stats
from rltrials.study.versions import Versions
from rltrials.words import NONE, counted, listing, plural


def write_paper(contents: Contents, folder: Path) -> None:
    """Fill an empty folder. Scores from elsewhere have no files about settings or compute."""
    study, stats, figures = contents.study, contents.stats, contents.figures
    name, named = paper_name(study) if study else contents.name, stats_values(stats)
    plain, source = _without_shared_source(stats)

    def of_scores(**by_label: TextTable) -> str:
        return _tables(name, source, **by_label)

    scores = tables.scores(plain)
    if not stats.any_failed:
        scores = scores.without("Failed runs")
    if not is_one_piece(by_task := tables.scores_by_task(plain)):
        by_task = tables.scores_by_task(plain, intervals=False)
    # Each is written even if it is empty, so that a paper which inputs it still compiles.
    texts = {
        "findings": _findings(contents),
        "cautions": _paragraph(stats.warnings),
        "scores": of_scores(scores=scores),
        "ablation": of_scores(ablation=tables.ablation(plain, contents.design)),
        "tasks": of_scores(tasks=by_task),
        "metrics": "" if stats.only_fixed else of_scores(further=tables.further_metrics(plain)),
        "hypotheses": _tables(name, hypotheses=_hypotheses(stats, named)),
        "seeds": of_scores(seeds=tables.scores_by_seed(plain)),
        "paired": _tables(name, paired=tables.paired(stats, tests=False)),
    }
    if study:
        attempts, finals = read_attempts(study.paths, study.grid.owners), final_entries(study)
        named |= study_values(study, attempts, finals)
        settings = settings_tables(study, stats)
        texts["metrics"] += of_scores(metrics=tables.means(plain, study.grid.metrics, finals))
        hours = effort_tables.labelled(effort_tables.hours(attempts), stats)
        if not any(attempt.gpu_seconds for attempt in attempts):
            hours = hours.without("GPU h")
        texts |= {
            "methods": _with_references(
                "".join(map(_paragraph, methods(study, contents.design, stats))), name, settings
            ),
            "settings": _tables(name, **settings),
            "tuning": _tables(
                name,
                space=search_space(study, stats),
                tuning=effort_tables.labelled(effort_tables.tuning(study), stats),
            ),
            "compute": _compute(named, attempts, Versions(study.grid).counted())
            + _tables(name, compute=hours),
        }
    else:
        named["question",] = ""
        paragraphs = [*statistics(contents.design, stats), registration(stats.registered)]
        texts["methods"] = "".join(map(_paragraph, paragraphs))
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


def _without_shared_source(stats: Stats) -> tuple[Stats, str]:
    """A mark that every arm has is said once, in a caption."""
    marks = {tuple(arm.source_marks) for arm in stats.arms.values()}
    if marks != {("self-reported",)}:
        return stats, ""
    arms = {name: it.model_copy(update={"source": "evaluated"}) for name, it in stats.arms.items()}
    return stats.model_copy(update={"arms": arms}), " All scores are self-reported."


def _findings(contents: Contents) -> str:
    """Many pairs are summed up by their winners, since the table has each of them."""
    design, stats = contents.design, contents.stats
    if not has_many_pairs(stats):
        each = (f"{it.id}: {it.sentence}" if it.id else it.sentence for it in stats.comparisons)
        return "".join(_paragraph([sentence]) for sentence in each)
    found = answer(design, stats)
    return _paragraph([found.summary, *found.winners])


def _with_references(text: str, study: str, settings: Mapping[str, TextTable]) -> str:
    """A table is called by its number, if the paper has it."""
    for words, names in (
        (SETTINGS_TABLE, [name for name, table in settings.items() if table.rows]),
        (SPACE_TABLE, ["space"]),
        ("the table by task", ["tasks"]),
    ):
        if words not in text:
            continue
        labels = [f"tab:{key([study, name])}" for name in names]
        numbers = listing(rf"\ref{{{label}}}" for label in labels)
        call = f"{plural(len(labels), 'Table')}~{numbers}"
        text = text.replace(words, rf"\rlifdefined{{{labels[0]}}}{{{call}}}{{{words}}}")
    return text


def _hypotheses(stats: Stats, values: Values) -> TextTable:
    """It is filled from the macros, so that a paper's text and its table agree."""
    stated = any(entry.id for entry in stats.comparisons)
    entries = stats.comparisons
    if has_many_pairs(stats):  # They would fill pages, and say nothing.
        entries = [entry for entry in entries if entry.verdict != "too_few_seeds"]
    levels = {stated_effect(entry).level for entry in entries if entry.tested} or {"95%"}
    columns = {
        "effect_name": "Effect",
        "effect": "Estimate",
        "effect_ends": f"{min(levels)} interval" if len(levels) == 1 else "Interval",
        "effect_level": "Level",
        "p_adjusted": "p",
        "outcome": "Verdict",
    }
    cells = {it.name: [values[*comparison_name(it), key] for key in columns] for it in entries}
    rows = [["Comparison", *columns.values()]]
    for entry in entries:
        claim = f"{entry.id}: {entry.claim}" if entry.id else comparison_label(entry, stats)
        rows.append([claim, *cells[entry.name]])
    effects = {own[0] for own in cells.values()} - {NONE}
    alike = len(effects) == 1
    what = f"the {min(effects).lower()}" if alike else "the effect"
    caption = (
        f"{'Hypotheses' if stated else 'Comparisons'} and their verdicts. Each has {what} that "
        "was tested, with the interval that matches its test, and a Holm-adjusted p-value. The "
        "verdict speaks of the first arm."
    )
    if any(entry.step_ratio for entry in stats.comparisons):
        caption += " A ratio has only bounds where runs never reached the score."
    if any(it.effect and None in (it.effect.ci or [None]) for it in entries):
        caption += " An interval lacks the ends that the runs are too few or too alike to bound."
    if entries != stats.comparisons:
        caption += " Pairs with too few seeds for a verdict are left out."
    table = TextTable.of(rows, caption)
    idle = ["Effect"] if alike else []
    if all(own[2] == NONE for own in cells.values()):
        idle += [columns["effect_ends"], "Level"]
    return table.without(*idle, *(["Level"] if len(levels) == 1 else []))


def _tables(study: str, note: str = "", /, **by_label: TextTable) -> str:
    return "".join(
        latex_table(replace(table, caption=table.caption + note), f"tab:{key([study, label])}")
        for label, table in by_label.items()
    )


def _template(name: str) -> str:
    return (
        resources.files("rltrials.report").joinpath("templates", name).read_text(encoding="utf-8")
    )


def _paragraph(sentences: Iterable[str]) -> str:
    lines = "\n".join(map(tex, sentences))
    # Names and hashes have no hyphens, so lines need room to stretch.
    return f"{{\\emergencystretch=.5\\linewidth\n{lines}\n\\par}}\n\n" if lines else ""


def _figure(name: str, caption: str, label: str) -> str:
    # LaTeX knows the folder of the file that it is reading, wherever a paper keeps it.
    return (
        f"\\rlgraphic{{\\CurrentFilePath/{name}.pdf}}\n"
        f"  {{\\caption{{{tex_with_code(caption)}}}\\label{{{label}}}}}\n"
    )


def _compute(named: Values, attempts: Sequence[Attempt], made: Sequence[Attempt]) -> str:
    wall, cpu, gpu = (named["compute", "total", f"{clock}_h"] for clock in ("wall", "cpu", "gpu"))
    unfinished = named["compute", "total", "unfinished"]
    on_gpus = f" and {gpu} GPU hours" if any(attempt.gpu_seconds for attempt in attempts) else ""
    summary = (
        f"The study took {cpu} CPU hours{on_gpus}, in {wall} hours of wall time summed "
        f"over {counted(len(attempts), 'attempt')} at its jobs, of which {unfinished} did not "
        "finish. This counts all preparation, training and evaluation that ran under the study's "
        "name, also of runs that were later dropped from the plan."
    )
    facts = (
        f"{title}: {'; '.join(found)}."
        for title, found in provenance(attempts, made).items()
        if found
    )
    return _paragraph([summary]) + _paragraph(facts)
