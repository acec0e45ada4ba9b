"""The files of the paper export."""

import shutil
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path

import jinja2

from rltrials.export.paper.destination import paper_name
from rltrials.export.paper.latex import key, tex, tex_with_code
from rltrials.export.paper.macros import Values, values
from rltrials.export.paper.tables import Tables
from rltrials.plan.study import Study
from rltrials.reporting.figures import study_figures
from rltrials.reporting.methods import methods, provenance
from rltrials.reporting.wording import counted
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.files import write_text
from rltrials.storage.stats import Stats


def write_paper(study: Study, folder: Path) -> None:
    """Fill an empty folder."""
    name, stats = paper_name(study), Stats.read(study.summaries.stats)
    attempts = read_attempts(study.grid.paths)
    named, figures = values(study, stats, attempts), study_figures(study.grid)
    tables = Tables(study, stats, named)
    findings = [("" if c.id is None else f"{c.id}: ") + c.sentence for c in stats.comparisons]
    macros = [f"\\rldefine{{{key([name, *parts])}}}{{{tex(named[parts])}}}\n" for parts in named]
    texts = {
        "macros": _template("commands.tex") + "".join(macros),
        "methods": _paragraph(methods(study, stats)),
        "findings": _paragraph(findings) + _paragraph(stats.warnings),
        "compute": _compute(named, attempts),
    }
    # Each is written even if it is empty, so that a paper which inputs it still compiles.
    for file, label, table in (
        ("scores", "scores", tables.scores()),
        ("hypotheses", "hypotheses", tables.hypotheses()),
        ("seeds", "seeds", tables.seeds()),
        ("metrics", "metrics", tables.metrics()),
        ("paired", "paired", tables.paired()),
        ("settings", "arms", tables.arm_settings()),
        ("settings", "settings", tables.shared_settings()),
        ("tuning", "tuning", tables.tuning()),
        ("compute", "compute", tables.compute(attempts)),
    ):
        texts[file] = texts.get(file, "") + table.latex(f"tab:{key([name, label])}")
    for stem, figure in figures.items():
        texts[f"figures/{stem}"] = _figure(stem, figure.caption, f"fig:{key([name, stem])}")
    main = jinja2.Template(_template("main.tex.j2"), "<%", "%>", "<<", ">>", "<#", trim_blocks=True)
    texts["main"] = main.render(title=tex(name), name=key([name]), figures=figures) + "\n"
    for file, text in texts.items():
        write_text(folder / f"{file}.tex", text)
    for stem in figures:
        shutil.copyfile(study.summaries.figure(stem, "pdf"), folder / f"figures/{stem}.pdf")


def _template(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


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
