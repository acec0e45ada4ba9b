"""report.html: one page that needs no other file."""

import base64
import shlex
from collections import defaultdict
from functools import partial

import jinja2
import yaml

import rltrials
from rltrials.figures.palette import arm_styles
from rltrials.plan.protocol import protocol
from rltrials.plan.study import Study
from rltrials.reporting import methods, replays, statistics_text, wording
from rltrials.reporting.evaluations import (
    failures,
    fewest_distinct_episodes,
    final_entries,
    final_mean,
)
from rltrials.reporting.figures import study_figures
from rltrials.reporting.redaction import redact, redact_command, redact_text
from rltrials.reporting.stages import look_table
from rltrials.reporting.tuning import tuning_sentence, tuning_table
from rltrials.storage import ledger
from rltrials.storage.attempts import read_attempts
from rltrials.storage.files import write_text
from rltrials.storage.stats import Stats


def write_report(study: Study) -> None:
    """Write report.html, and the clips in it as files."""
    grid, folder = study.grid, study.summaries
    stats, attempts = Stats.read(folder.stats), read_attempts(grid.paths)
    finals, played = final_entries(study), list(replays.read_replays(study))
    replays.write_clips(study, played)
    page = _template(study).render(
        plan=study.plan,
        grid=grid,
        stats=stats,
        styles=arm_styles(stats.arms, stats.baselines),
        figures=_figures(study),
        clips=[replay for replay in played if replay.final and replay.final.gif],
        transcripts=[replay for replay in played if replay.final and replay.final.turns],
        no_clips=list(dict.fromkeys(replay.no_clip for replay in played if replay.no_clip)),
        failed_replays=[replay for replay in played if replay.error],
        distinct={arm: fewest_distinct_episodes(entries) for arm, entries in finals.items()},
        means={name: [final_mean(e, name) for e in finals.values()] for name in grid.metrics},
        failures=failures(study),
        looks=look_table(study.looks.taken()),
        decision_rule=list(statistics_text.decision_rule(study, stats)),
        tuning=tuning_table(study),
        tuning_sentence=tuning_sentence(study),
        totals=[ledger.TOTALS, *ledger.totals(attempts)],
        provenance=methods.provenance(attempts),
        remarks=ledger.remarks([a for a in attempts if a.run in grid.runs | grid.trials]),
        protocol=yaml.safe_dump(
            redact(protocol(grid)), sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
        command=shlex.join(redact_command(study.command)),
        version=rltrials.__version__,
    )
    write_text(folder.report, page)


def _template(study: Study) -> jinja2.Template:
    settings = [arm.settings() for arm in study.grid.played_arms()]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rltrials.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        number=wording.number,
        interval=wording.interval,
        timing=wording.timing,
        registration_status=wording.registration_status,
        counted=wording.counted,
        outcome=wording.outcome,
        seed_range=wording.seed_range,
        failed_runs=wording.failed_runs,
        describe=methods.describe_change,
        prose=partial(redact_text, settings=settings),
        side_by_side=replays.side_by_side,
        shortened=replays.shortened,
    )
    return templates.get_template("report.html.j2")


def _figures(study: Study) -> dict[str, list[dict[str, str]]]:
    """By category."""
    figures: dict[str, list[dict[str, str]]] = defaultdict(list)
    for name, figure in study_figures(study.grid).items():
        image = base64.b64encode(study.summaries.figure(name, "svg").read_bytes()).decode()
        figures[figure.category].append({"name": name, "caption": figure.caption, "image": image})
    return figures
