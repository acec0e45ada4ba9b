"""The page: a study's title and notices, and the choice of a view."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import streamlit as st

from rltrials.plan.model import Plan
from rltrials.report.problems import Problem
from rltrials.watch.dashboard import answers, downloads, widgets
from rltrials.watch.dashboard.finding import find_studies
from rltrials.watch.dashboard.markup import show
from rltrials.watch.dashboard.study_state import read_state
from rltrials.watch.dashboard.views import Views

ANSWERS = "Answers"
LISTED = 3
"""The failures that get a line each. Seeds often fail alike."""


def page(source: Path, named: Callable[[], Plan] | None, refresh: float) -> None:
    """`named` reads the plan, if the user has named one."""
    st.set_page_config("rltrials watch", layout="wide")
    show("style")
    st.fragment(_study, run_every=refresh)(source, named)


def _study(source: Path, named: Callable[[], Plan] | None) -> None:
    studies = find_studies(source)
    if not studies:
        show("no_study", source)
        return
    left, right = st.columns([4, 1])
    with right:
        # A study that starts later joins the list, and leaves the page as it is.
        newest = st.session_state.setdefault("newest study", next(iter(studies)))
        name = widgets.choose(st.selectbox, "Study", sorted(studies), "study", default=newest)
    state = read_state(studies[name], named)
    report, question = state.report, state.grid.plan.question if state.grid else ""
    with left:
        show("title", name, state.exploratory, question, state.summary)
    notices, problems = st.container(), list(state.problems)
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        bar = st.container(width="content")
        if report:
            stem = f"{name}-exploratory" if state.exploratory else name
            downloads.offer("Download the report", f"{stem}-report.html", report.read_bytes)
    body = st.container(horizontal=True, wrap=False, gap="medium", key="body")
    side, main = body.container(width=200, key="side"), body.container(key="main")
    with side:
        task = None
        if state.tasks:
            task = widgets.choose(st.selectbox, "Task", state.tasks, f"{name}.task")
            state = state.on_task(task)
        # Arms are hidden rather than picked, so that one that starts later shows.
        answered = answers.answered_runs(state)
        arms = list(state.styles | (state.all_styles if answered else {}))
        hidden = widgets.choose_many("Hide arms", arms, f"{name}.hidden", placeholder="None")
    views = Views(name, state, hidden, side).available()
    if answered:
        label = state.presentation.label
        own = (run for run in answered if not task or label(run.arm.task or "") == task)
        shown = [run for run in own if label(run.arm.name) not in hidden]
        reading = {ANSWERS: partial(answers.view, name, state, shown, side)}
        views = views | reading if state.runs else reading | views
    with bar:
        quiet = {"label_visibility": "collapsed", "required": True}
        view = widgets.choose(st.segmented_control, "View", list(views), "view", **quiet)
    with notices:
        show("notices", report, state.exploratory, state.caveats, problems, view == ANSWERS)
        if failures := state.failures:
            _failures(name, failures)
    with main, st.container(key=view):
        if arms and set(arms) <= set(hidden):
            show("notice", "All arms are hidden. Remove one from “Hide arms” to see it.")
        else:
            views[view]()


def _failures(name: str, failures: Sequence[Problem]) -> None:
    """The choice of a log is a control's, since a refresh would shut one that the HTML opens."""
    by_headline = {failure.headline: failure for failure in failures}
    with st.container(key="failures", gap="xsmall"):
        show("failures", failures[:LISTED], len(failures[LISTED:]))
        with st.container(horizontal=True, vertical_alignment="center"):
            opened = widgets.toggle("Show the log", "log", default=True)
            chosen = failures[0].headline
            if opened and failures[1:]:
                quiet = {"label_visibility": "collapsed", "width": 480}
                chosen = widgets.choose(
                    st.selectbox, "Job", list(by_headline), f"{name}.job", **quiet
                )
        if opened:
            show("log", by_headline[chosen], by_headline[chosen] not in failures[:LISTED])
