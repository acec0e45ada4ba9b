"""The page's text and tables as escaped HTML, since Streamlit would read names as Markdown."""

import base64
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from rltrials.report.problems import Problem
from rltrials.watch.dashboard.study_state import StudyState, WatchedRun
from rltrials.watch.progress import TimeLeft, progress
from rltrials.watch.status import current_problems
from rltrials.words import duration, number

_templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
)
_templates.filters.update(
    number=number,
    duration=duration,
    mean=fmean,
    steps=lambda count: f"{count:,.0f}",
    with_code=lambda text: Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text)))),
    base64=lambda content: base64.b64encode(content).decode(),
)


def render(macro: str, *arguments: Any) -> str:
    """One macro of `markup.html.j2`."""
    return str(getattr(_templates.get_template("markup.html.j2").module, macro)(*arguments))


def summary(state: StudyState) -> str:
    """How far the study has come, in a sentence."""
    statuses = state.statuses
    if not (state.grid and statuses):
        return ""
    left = TimeLeft(state.grid).sentence(statuses)
    text = progress(state.grid, statuses, left)
    if left:
        return text
    jobs = {attempt.job for attempt in state.attempts if attempt.status == "running"}
    if "prepare" in jobs:
        return f"{text} Inputs are being prepared."
    return text if jobs or all(s.finished for s in statuses) else f"{text} No job is running."


def failures(state: StudyState) -> list[Problem]:
    """Of each job that needs attention, and of each run that counts as failed."""
    if not state.grid:
        return []
    return current_problems(state.grid, state.statuses, state.attempts) + [
        Problem(
            f"{status.run.key} failed.",
            status.failure.reason,
            status.log or status.run.paths.folder,
            "It scores the floor.",
        )
        for status in state.statuses
        if status.failure
    ]


def warnings(state: StudyState) -> dict[str, list[str]]:
    """What the jobs of each run have warned of."""
    found: dict[str, list[str]] = defaultdict(list)
    for attempt in state.attempts:
        known = found[attempt.run]
        known.extend(text for text in attempt.warnings if text not in known)
    return found


def first_steps(runs: Sequence[WatchedRun]) -> dict[tuple[str, str], dict[str, list[int]]]:
    """For each flag, map or the like, by arm, the steps at which its seeds first showed it."""
    found: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for kind, names in run.live.reached.items() if run.live else ():
            for name, step in names.items():
                found[kind, name][run.key.arm].append(step)

    def commonest_first(key: tuple[str, str]) -> tuple[str, int, float]:
        steps = [step for arm in found[key].values() for step in arm]
        return key[0], -len(steps), fmean(steps)

    return {key: dict(found[key]) for key in sorted(found, key=commonest_first)}
