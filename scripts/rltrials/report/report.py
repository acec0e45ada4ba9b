"""report.html: one page that needs no other file."""

import base64
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from xml.etree import ElementTree

import jinja2
import yaml

import rltrials
from rltrials import words
from rltrials.analysis.design import Design
from rltrials.analysis.evaluations import failures, fewest_distinct_episodes, final_entries
from rltrials.api.figures.base import Figure
from rltrials.api.figures.palette import arm_styles
from rltrials.api.figures.style import COLUMN_INCHES
from rltrials.provenance.protocol import protocol
from rltrials.report import methods, replays, statistics_text, table_layout, tables, wording
from rltrials.report.answer import answer, result
from rltrials.report.arm_descriptions import arm_descriptions
from rltrials.report.figures.catalog import study_figures
from rltrials.report.limitations import limitations
from rltrials.report.page_hash import with_hash
from rltrials.report.redaction import redact, redact_command, redact_text
from rltrials.report.stages import look_table
from rltrials.report.terms import terms
from rltrials.report.text_table import Cell
from rltrials.report.tuning import tuning_sentence, tuning_table
from rltrials.storage import ledger
from rltrials.storage.attempts import read_attempts
from rltrials.storage.files import write_text
from rltrials.storage.paths import SummaryPaths
from rltrials.storage.stats import Stats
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


def write_report(study: Study) -> None:
    """Write report.html, and the clips in it as files."""
    grid, folder = study.grid, study.summaries
    stats, attempts = Stats.read(folder.stats), read_attempts(grid.paths)
    finals, played = final_entries(study), list(replays.read_replays(study))
    replays.write_clips(study, played)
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
        side_by_side=replays.side_by_side,
        shortened=replays.shortened,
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
        layout=table_layout,
        styles=arm_styles(stats.arms, stats.baselines),
        figures=_by_category(figures, folder),
        decision_rule=list(statistics_text.decision_rule(design, stats)),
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
