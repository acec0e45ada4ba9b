"""Results at a glance: in Jupyter, and at Python's prompt."""

from collections.abc import Sequence

import jinja2

from rltrials.report import tables
from rltrials.report.terminal import results_text
from rltrials.report.text.wording import heading, registration_status, result
from rltrials.storage.stats import Stats

MAX_SHOWN = 6
"""More verdicts than this are folded away."""


def text(stats: Stats, warnings: Sequence[str]) -> str:
    return f"These results are {registration_status(stats)}\n{results_text(stats, warnings)}"


def html(stats: Stats, warnings: Sequence[str]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rltrials.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    scores = tables.scores(stats.by_name())
    return templates.get_template("notebook.html.j2").render(
        status=registration_status(stats),
        scores=scores if stats.any_failed else scores.without("Failed runs"),
        verdicts=[(heading(entry), entry.sentence, result(entry)) for entry in stats.comparisons],
        folded=len(stats.comparisons) > MAX_SHOWN,
        warnings=warnings,
    )
