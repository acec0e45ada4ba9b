"""report.html: one page that needs no other file."""

import base64
import hashlib
import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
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
from rltrials.analysis.design import Design
from rltrials.analysis.evaluations import (
    failures,
    fewest_distinct_episodes,
    final_entries,
    read_evaluation,
)
from rltrials.api.figures.base import Figure
from rltrials.api.figures.palette import arm_styles
from rltrials.api.figures.style import COLUMN_INCHES
from rltrials.report import tables
from rltrials.report.figures.catalog import study_figures
from rltrials.report.redaction import redact, redact_command, redact_text
from rltrials.report.tables import look_table, tuning_table
from rltrials.report.text import methods, statistics, wording
from rltrials.report.text.answer import answer, limitations, result
from rltrials.report.text.arms import arm_descriptions
from rltrials.report.text.glossary import terms
from rltrials.report.text.methods import tuning_sentence
from rltrials.report.text_table import Cell, TextTable
from rltrials.storage import ledger
from rltrials.storage.attempts import read_attempts
from rltrials.storage.files import write_bytes, write_text
from rltrials.storage.paths import SummaryPaths
from rltrials.storage.runs import ReplayedEpisode, ReplayRecord, Turn
from rltrials.storage.stats import Stats
from rltrials.study.protocol import protocol
from rltrials.study.study import Study

# What the template asks for before it knows whether there is a study.
_OF_STUDY = (
    "plan",
    "descriptions",
    "clips",
    "transcripts",
    "no_clips",
    "failed_replays",
    "failures",
    "looks",
    "tuning",
)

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


def write_report(study: Study) -> None:
    """Write report.html, and the clips in it as files."""
    grid, folder = study.grid, study.summaries
    stats, attempts = Stats.read(folder.stats), read_attempts(grid.paths)
    finals, played = final_entries(study), list(read_replays(study))
    write_clips(study, played)
    arms, names = grid.trained_arms(), grid.runs.keys() | grid.trials
    write_page(
        folder,
        Design.of(study),
        stats,
        study_figures(grid),
        settings=[arm.settings() for arm in grid.played_arms()],
        name=study.plan.study,
        command=study.command,
        plan=study.plan,
        grid=grid,
        learners=dict.fromkeys(arm.learner.kind for arm in arms if arm.learner),
        environments=dict.fromkeys(arm.environment.kind for arm in arms if not arm.reported_metric),
        budgets=words.span(study.plan.budget_of(arm.name, arm.task) for arm in arms),
        step_meaning=methods.step_meaning(grid),
        clips=[replay for replay in played if replay.final and replay.final.gif],
        transcripts=[replay for replay in played if replay.final and replay.final.turns],
        no_clips=list(dict.fromkeys(replay.no_clip for replay in played if replay.no_clip)),
        failed_replays=[replay for replay in played if replay.error],
        descriptions=arm_descriptions(grid),
        distinct={arm: fewest_distinct_episodes(entries) for arm, entries in finals.items()},
        means=tables.means_by_metric(stats, grid.metrics, finals),
        evaluation=methods.evaluation(study, grid.tasks),
        sources=list(methods.score_sources(study)),
        failures=failures(study),
        looks=look_table(stats),
        tuning=tuning_table(study) if study.plan.tuning else None,
        tuning_sentence=tuning_sentence(study),
        costs=tables.costs(attempts),
        provenance=methods.provenance(attempts),
        rerun=methods.rerun([attempt for attempt in attempts if attempt.run in names]),
        remarks=ledger.remarks([attempt for attempt in attempts if attempt.run in names]),
        protocol=yaml.safe_dump(
            redact(protocol(grid)), sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
    )


def write_page(
    folder: SummaryPaths,
    design: Design,
    stats: Stats,
    figures: Mapping[str, Figure],
    name: str,
    command: Sequence[str],
    settings: Sequence[Any] = (),
    **of_study: Any,
) -> None:
    """Without what only a study knows, it is the report of scores from elsewhere."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rltrials.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        number=words.number,
        timing=wording.timing,
        registration_status=wording.registration_status,
        counted=words.counted,
        outcome=wording.outcome,
        span=words.span,
        seed_range=wording.seed_range,
        result=result,
        cell=Cell,
        describe=methods.describe_change,
        prose=partial(redact_text, settings=settings),
        side_by_side=side_by_side,
        shortened=shortened,
    )
    distinct = of_study.get("distinct", {})
    page = templates.get_template("report.html.j2").render(
        of_study or dict.fromkeys(_OF_STUDY, ()),
        name=name,
        stats=stats,
        answer=answer(design, stats),
        limitations=limitations(design, stats, of_study.get("grid")),
        terms=terms(design, stats, any(distinct.values())),
        distinct=distinct,
        tables=tables,
        layout={it.__name__: it for it in (page_parts, has_long_word, is_long_value, pieces)},
        styles=arm_styles(stats.arms, stats.baselines),
        figures=_by_category(figures, folder),
        decision_rule=list(statistics.decision_rule(design, stats)),
        command=shlex.join(redact_command(command)),
        version=rltrials.__version__,
    )
    write_text(folder.report, with_hash(page, stats))


def _by_category(
    figures: Mapping[str, Figure], folder: SummaryPaths
) -> dict[str, list[dict[str, Any]]]:
    found: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for name, figure in figures.items():
        svg = folder.figure(name, "svg").read_bytes()
        points = float(ElementTree.fromstring(svg).attrib["width"].removesuffix("pt"))
        found[figure.category].append(
            {
                "name": name,
                "caption": figure.caption,
                "image": base64.b64encode(svg).decode(),
                "wide": points > 1.5 * 72 * COLUMN_INCHES,
            }
        )
    return found


def with_hash(page: str, stats: Stats) -> str:
    text = page.replace("\r\n", "\n").replace("\r", "\n")
    digest = hashlib.sha256(f"{stats.sha256}{text}".encode()).hexdigest()
    return f"{text}\n<!-- sha256 {digest} -->\n"


def is_page_of(report: Path, stats: Stats) -> bool:
    """Whether it was drawn from these statistics, and not edited since."""
    text = report.read_text(encoding="utf-8", errors="replace")
    return text == with_hash(text.rpartition("\n<!-- sha256 ")[0], stats)


class Replay(ReplayRecord):
    file: str = ""
    """Within the study's folder."""
    evaluated: float | None = None
    """That episode's return in the evaluation, if the replay's differs."""


def read_replays(study: Study) -> Iterator[Replay]:
    for run in study.grid.replayed():
        replay = Replay.read(file := run.paths.replay(study.grid.evaluation_key))
        replay.file = file.relative_to(study.paths.folder).as_posix()
        entries = read_evaluation(study.grid.evaluation_file(run), run).evaluations
        if replay.final and (finals := [e for e in entries if e.step == run.arm.steps]):
            evaluated = finals[0].episodes[0].metrics["return"] or 0.0
            # Evaluation acts in batches, which round continuous actions a little differently.
            replayed = replay.final.metrics["return"] or 0.0
            same = math.isclose(evaluated, replayed, rel_tol=1e-4, abs_tol=1e-9)
            replay.evaluated = None if same else evaluated
        yield replay


def write_clips(study: Study, replays: Sequence[Replay]) -> None:
    for replay in replays:
        if replay.final and replay.final.gif:
            write_bytes(study.summaries.clip(replay.arm), base64.b64decode(replay.final.gif))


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
