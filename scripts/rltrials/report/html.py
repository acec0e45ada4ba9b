"""report.html: one page that needs no other file."""

import base64
import hashlib
import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import jinja2
import yaml
from rich.cells import cell_len

import rltrials
from rltrials import words
from rltrials.analysis.evaluations import (
    failures,
    fewest_distinct_episodes,
    final_entries,
    read_evaluation,
)
from rltrials.api.figures.canvas import COLUMN
from rltrials.api.figures.palette import arm_styles
from rltrials.report import answer_tables, effort_tables, ledger, tables
from rltrials.report.contents import Contents
from rltrials.report.figures.catalog import curve_name
from rltrials.report.redaction import redact, redact_command, redact_text
from rltrials.report.text import methods, statistics, wording
from rltrials.report.text.answer import answer, has_many_pairs
from rltrials.report.text.arms import arm_descriptions
from rltrials.report.text.glossary import terms
from rltrials.report.text.limitations import limitations
from rltrials.report.text_table import Cell, TextTable
from rltrials.storage.attempts import read_attempts
from rltrials.storage.files import write_bytes, write_text
from rltrials.storage.runs import ReplayedEpisode, ReplayRecord, Turn
from rltrials.storage.stats import Stats
from rltrials.study.protocol import protocol
from rltrials.study.study import Study
from rltrials.study.versions import Versions

MAX_PICTURES = 2
MAX_TURNS = 40
MAX_CHARACTERS = 3000

# All widths are in digits. report.css sets the type and the margins that they rest on.
PAGE_WIDTH = 98
PADDING = 2
NAME_WIDTH = 14
"""A longer word is broken, if there is no room for it."""
VALUE_WIDTH = 30
"""A longer value is wrapped."""
SMALL = 0.85


def write_report(contents: Contents) -> None:
    """Write report.html, and the clips in it as files."""
    study, design, stats = contents.study, contents.design, contents.stats
    replays = list(_read_replays(study)) if study else []
    for replay in replays:
        if replay.final and replay.final.gif:
            write_bytes(contents.files.clip(replay.arm), base64.b64decode(replay.final.gif))
    finals = final_entries(study) if study else {}
    distinct = {arm: fewest_distinct_episodes(entries) for arm, entries in finals.items()}
    figures = _by_category(contents)
    picture = _take_picture(figures["Scores"], stats)
    page = _template([arm.settings() for arm in study.grid.played_arms()] if study else []).render(
        _of_study(study) if study else {"plan": None, "failures": {}, "tuning": None},
        name=contents.name,
        stats=stats,
        task_labels=list(map(stats.label, stats.tasks)),
        ablation=tables.ablation(stats, design),
        finals=finals,
        by_column=answer_tables.by_column(study, stats, finals) if study else {},
        lengths=answer_tables.lengths(study, stats) if study else None,
        distinct=distinct,
        replays=replays,
        answer=answer(design, stats),
        many_pairs=has_many_pairs(stats),
        limitations=limitations(design, stats, study.grid if study else None),
        terms=terms(design, stats, any(distinct.values())),
        decision_rule=list(statistics.decision_rule(design, stats)),
        styles=arm_styles(stats.arms, stats.baselines, stats.presentation),
        picture=picture,
        figures=figures,
        command=shlex.join(redact_command(contents.command)),
    )
    write_text(contents.files.report, _with_hash(page, stats.sha256))


def is_page_of(report: Path, stats_hash: str | None) -> bool:
    """Whether it was drawn from the statistics with this hash, and not edited since."""
    text = report.read_text(encoding="utf-8", errors="replace")
    return text == _with_hash(text.rpartition("\n<!-- sha256 ")[0], stats_hash)


def _with_hash(page: str, stats_hash: str | None) -> str:
    """The last line binds the page to its own text and to its statistics."""
    text = page.replace("\r\n", "\n").replace("\r", "\n")
    digest = hashlib.sha256(f"{stats_hash}{text}".encode()).hexdigest()
    return f"{text}\n<!-- sha256 {digest} -->\n"


def _template(settings: Sequence[Any]) -> jinja2.Template:
    """`prose` keeps what is withheld of these settings out of a sentence."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rltrials.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        effort_tables=effort_tables, tables=tables, methods=methods, wording=wording
    )
    templates.globals.update(Cell=Cell, version=rltrials.__version__)
    filters: list[Any] = [words.number, words.counted, words.span, side_by_side, shortened]
    filters += [page_parts, has_long_word, is_long_value, pieces]
    templates.filters.update({function.__name__: function for function in filters})
    templates.filters["prose"] = partial(redact_text, settings=settings)
    return templates.get_template("report.html.j2")


def _of_study(study: Study) -> dict[str, Any]:
    """What the report of scores from elsewhere lacks."""
    plan, grid, attempts = study.plan, study.grid, read_attempts(study.paths, study.grid.owners)
    arms, names = grid.own_arms(), grid.runs.keys() | grid.trials
    current = [attempt for attempt in attempts if attempt.run in names]
    settings, counted = redact(protocol(grid)), Versions(grid).counted()
    return {
        "study": study,
        "plan": plan,
        "grid": grid,
        "attempts": attempts,
        "counted_attempts": counted,
        "learners": dict.fromkeys(arm.learner.kind for arm in arms if arm.learner),
        "environments": dict.fromkeys(a.environment.kind for a in arms if not a.reported_metric),
        "budgets": words.span(grid.budgets()),
        "descriptions": arm_descriptions(grid),
        "failures": failures(study),
        "tuning": effort_tables.tuning(study) if plan.tuning else None,
        "rerun": methods.rerun(current) if grid.runs else "",
        "whereabouts": list(methods.whereabouts(study, counted)),
        "remarks": ledger.remarks(current),
        "protocol": yaml.safe_dump(
            settings, sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
    }


def _by_category(contents: Contents) -> dict[str, list[dict[str, Any]]]:
    found: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for name, figure in contents.figures.items():
        svg = contents.files.figure(name, "svg").read_bytes()
        points = float(ElementTree.fromstring(svg).attrib["width"].removesuffix("pt"))
        found[figure.category].append(
            {
                "name": name,
                "caption": figure.describe(contents.stats),
                "image": base64.b64encode(svg).decode(),
                "wide": points > 1.5 * 72 * COLUMN,
            }
        )
    return found


def _take_picture(figures: list[dict[str, Any]], stats: Stats) -> list[dict[str, Any]]:
    """Moves out those that stand beside the answer: the curves that the verdicts are about."""
    trained = [arm for arm in stats.arms.values() if not arm.baseline]
    wanted = ["aggregate_iqm", "mean_scores"]
    if any(len(arm.curve.steps) > 1 for arm in trained):
        metrics = dict.fromkeys([entry.metric for entry in stats.comparisons] or [stats.metric])
        wanted = [curve_name(None if it == stats.metric else it) for it in metrics]
        if any(entry.tasks != sorted(stats.pooled_tasks) for entry in stats.comparisons):
            wanted.append("task_curves")
    taken = [it for name in wanted for it in figures if it["name"] == name][:MAX_PICTURES]
    figures[:] = [it for it in figures if it not in taken]
    return taken


class Replay(ReplayRecord):
    file: str = ""
    """Within the study's folder."""
    evaluated: float | None = None
    """That episode's return in the evaluation, if the replay's differs."""


def _read_replays(study: Study) -> Iterator[Replay]:
    for run in study.grid.replayed():
        replay = Replay.read(file := run.paths.replay(study.grid.evaluation_key))
        replay.file = file.relative_to(study.paths.folder).as_posix()
        replay.arm = run.arm.name  # It may have been renamed, and so may the task of a suite.
        for episode in filter(None, (replay.final, replay.untrained)):
            episode.task = run.arm.task or episode.task
        entries = read_evaluation(study.grid.evaluation_file(run), run).evaluations
        if replay.final and (finals := [e for e in entries if e.step == run.arm.steps]):
            evaluated = finals[0].episodes[0].metrics["return"] or 0.0
            # Evaluation acts in batches, which round continuous actions a little differently.
            replayed = replay.final.metrics["return"] or 0.0
            same = math.isclose(evaluated, replayed, rel_tol=1e-4, abs_tol=1e-9)
            replay.evaluated = None if same else evaluated
        yield replay


def side_by_side(episodes: Sequence[ReplayedEpisode]) -> list[tuple[Turn | None, ...]]:
    """The first turns of each episode, row by row. None stands after an episode's end."""
    return list(zip_longest(*((episode.turns or [])[:MAX_TURNS] for episode in episodes)))


def shortened(text: str) -> str:
    if (excess := len(text) - MAX_CHARACTERS) <= 0:
        return text
    half = MAX_CHARACTERS // 2
    return f"{text[:half]}\n[{excess:,} characters left out]\n{text[-half:]}"


def page_parts(table: TextTable) -> list[TextTable]:
    widths = [_least_width(*column) for column in table.columns()[1:]]
    return table.split([NAME_WIDTH + 3 * PADDING, *widths], PAGE_WIDTH)


def has_long_word(cell: Cell) -> bool:
    return any(cell_len(word) > NAME_WIDTH for word in cell.text.split())


def is_long_value(cell: Cell) -> bool:
    return _cell_width(cell) > VALUE_WIDTH


def pieces(cell: Cell) -> list[str]:
    """A long name is best broken after the marks that join its parts."""
    return re.split(r"(?<=[_/+=])", cell.text) if has_long_word(cell) else [cell.text]


def _least_width(heading: Cell, cells: Sequence[Cell]) -> float:
    """A heading wraps between its words, and a number does not."""
    words = " ".join([heading.text, *heading.notes]).split()
    least = min(max(map(cell_len, words), default=0), NAME_WIDTH)
    if heading.arm:
        least += PADDING
    values = (NAME_WIDTH if is_long_value(cell) else _cell_width(cell) for cell in cells)
    return PADDING + max([least, *values])


def _cell_width(cell: Cell) -> float:
    return max([_width(cell.text), *(SMALL * _width(note) for note in cell.notes)])


def _width(text: str) -> float:
    return cell_len(text) - 0.4 * sum(mark in " .,-()" for mark in text)
