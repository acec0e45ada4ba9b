"""report.html: one page that needs no other file."""

import base64
import os
import shlex
from collections import defaultdict
from statistics import fmean
from typing import Any

import jinja2
import yaml

from rltrials.plan.grid import Grid
from rltrials.plan.protocol import describe, protocol
from rltrials.plan.study import Study
from rltrials.reporting import wording
from rltrials.reporting.captions import captions
from rltrials.reporting.tables import evaluations
from rltrials.runs import ledger
from rltrials.runs.attempts import read_attempts
from rltrials.runs.files import read_json, write_text


def write_report(study: Study) -> None:
    grid, folder = study.grid, study.summaries
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rltrials.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        number=wording.number,
        interval=wording.interval,
        timing=wording.timing,
        standing=wording.standing,
        describe=describe,
    )
    attempts = read_attempts(grid.folder)
    finals = _final_entries(grid)
    page = templates.get_template("report.html.j2").render(
        plan=study.plan,
        grid=grid,
        stats=read_json(folder / "stats.json"),
        figures={
            name: (
                caption,
                base64.b64encode((folder / f"figures/{name}.svg").read_bytes()).decode(),
            )
            for name, caption in captions(grid).items()
        },
        distinct={arm: min(e["distinct_episodes"] for e in finals[arm]) for arm in finals},
        means={name: [_mean(finals[arm], name) for arm in finals] for name in grid.metrics},
        totals=[ledger.TOTALS, *ledger.totals(attempts)],
        provenance=ledger.provenance(attempts),
        remarks=ledger.remarks([a for a in attempts if a["run"] in grid.runs]),
        protocol=yaml.safe_dump(protocol(grid), sort_keys=False, default_flow_style=None),
        command=shlex.join(["./run", "--configfile", os.path.relpath(study.plan_file)]),
    )
    write_text(folder / "report.html", page)


def _final_entries(grid: Grid) -> dict[str, list[dict[str, Any]]]:
    finals = defaultdict(list)
    for run, entry in evaluations(grid):
        if entry["step"] == run.arm.steps:
            finals[run.arm.name].append(
                {key: entry[key] for key in ("distinct_episodes", "scores")}
            )
    return finals


def _mean(entries: list[dict[str, Any]], metric: str) -> float | None:
    scores = [entry["scores"][metric] for entry in entries if entry["scores"][metric] is not None]
    return fmean(scores) if scores else None
