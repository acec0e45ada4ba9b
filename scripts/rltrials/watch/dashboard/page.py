"""The page. Each view is offered once the study has the data for it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from rltrials.storage.paths import FIGURE_FORMATS
from rltrials.watch.dashboard import answers, charts, curves, markup, widgets
from rltrials.watch.dashboard.charts import figure_file
from rltrials.watch.dashboard.study_state import (
    Column,
    StudyState,
    columns,
    find_studies,
    read_state,
)
from rltrials.watch.dashboard.widgets import CurveOptions

POINTS, SMALL_POINTS, PANELS_ACROSS = 300, 100, 3
FACTS_SHOWN = 6
ANSWERS = "Answers"
ONLY_HIDDEN = "Only hidden arms have recorded this."


def page(source: Path, refresh: float) -> None:
    st.set_page_config("rltrials watch", layout="wide")
    _html("style")
    st.fragment(_study, run_every=refresh)(source)


def _html(macro: str, *arguments: Any) -> None:
    st.html(markup.render(macro, *arguments))


def _study(source: Path) -> None:
    studies = find_studies(source)
    if not studies:
        _html("no_study", source)
        return
    left, right = st.columns([4, 1])
    with right:
        # A study that starts later joins the list, and leaves the page as it is.
        newest = st.session_state.setdefault("newest study", next(iter(studies)))
        name = widgets.choose(st.selectbox, "Study", sorted(studies), "study", default=newest)
    state = read_state(studies[name])
    report, question = state.report, state.grid.plan.question if state.grid else ""
    with left:
        _html("title", name, question, markup.summary(state))
    notices, problems = st.container(), list(state.problems)
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        bar = st.container(width="content")
        if report:
            _download("Download the report", report.read_bytes, f"{name}-report.html")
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
    views = _Views(name, state, hidden, side).available()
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
        _html("notices", report, markup.failures(state), problems, view == ANSWERS)
    with main, st.container(key=view):
        if arms and set(arms) <= set(hidden):
            _html("notice", "All arms are hidden. Remove one from “Hide arms” to see it.")
        else:
            views[view]()


def _download(label: str, make: Callable[[], bytes], name: str) -> None:
    st.html(markup.render("download", label, widgets.download_url(name, make)), width="content")


class _Views:
    def __init__(self, name: str, state: StudyState, hidden: Sequence[str], side: Any) -> None:
        """`side` is the column of controls."""
        self.name, self.state, self.hidden, self.side = name, state, hidden, side
        self.styles, self.frames = state.styles, state.frames(hidden)
        self.runs = [run for run in state.runs if run.key.arm in self.frames]

    def available(self) -> dict[str, Callable[[], None]]:
        state, known = self.state, columns(self.state)
        terms = [column for column in known.values() if column.term]
        metrics = [column for column in known.values() if column.metric and not column.term]
        views: dict[str, Callable[[], None]] = {"Curves": partial(self.one_curve, known)}
        if terms:
            views["Reward terms"] = partial(self.panels, terms, "reward-terms")
        if len(metrics) > 1:
            views["Episodes"] = partial(self.panels, metrics, "episodes")
        if any(run.live and run.live.reached for run in state.runs):
            views["Reached"] = self.reached
        if any(run.live or run.screen for run in state.runs):
            views["Screens"] = self.screens
        if others := [c for c in known.values() if not c.term and not c.metric]:
            views["Learner"] = partial(self.panels, others, "learner")
        if state.statuses:
            views["Runs"] = self.statuses
        return views

    def one_curve(self, known: Mapping[str, Column]) -> None:
        if not known:
            _html("notice", "No run has recorded an update yet.")
            return
        with self.side:
            name = widgets.choose(st.selectbox, "Curve", list(known), f"{self.name}.curve")
            options = widgets.curve_options()
            share = widgets.percent("Final window", "window", 1, 10)
        column = known[name]
        lines = curves.lines(self.frames, name, options.smoothing, options.band, POINTS)
        if lines is None:
            _html("notice", ONLY_HIDDEN)
            return
        left, right = st.columns([2, 1], gap="medium")
        with left:
            _html("heading", column.label, column.note)
            _html("legend", self.frames, self.styles, options.caption)
            _chart(charts.curve_chart(lines, column.label, self.styles, options.seeds, 400))
            self._downloads({column.label: lines}, options, column.name)
        with right:
            window = curves.final_window(self.frames, column.name, share)
            steps = f"{window.start:,.0f} to {window.end:,.0f}"
            text = f"Each seed's mean over training steps {steps}, the last that all arms share."
            _html("heading", "Final window", text)
            _html("window", window, self.frames, self.styles)
            if any(window.means.values()):
                _chart(charts.window_chart(window, column.label, self.styles))

    def panels(self, shown: Sequence[Column], stem: str) -> None:
        with self.side:
            options = widgets.curve_options()
        smoothing, band = options.smoothing, options.band
        panels = [
            (column, lines)
            for column in shown
            if (lines := curves.lines(self.frames, column.name, smoothing, band, SMALL_POINTS))
        ]
        if not panels:
            _html("notice", ONLY_HIDDEN)
            return
        _html("legend", self.frames, self.styles, options.caption)
        for start in range(0, len(panels), PANELS_ACROSS):
            cells = st.columns(PANELS_ACROSS)
            for cell, (column, lines) in zip(cells, panels[start:], strict=False):
                with cell:
                    _chart(charts.curve_chart(lines, column.label, self.styles, options.seeds, 220))
                    if column.note:
                        _html("note", column.note)
        self._downloads({column.label: lines for column, lines in panels}, options, stem)

    def reached(self) -> None:
        if not (reached := markup.first_steps(self.runs)):
            _html("notice", ONLY_HIDDEN)
            return
        text = "How many seeds have got there in a training episode, and the first to be seen."
        _html("heading", "Reached in training", text)
        _html("first_steps", reached, self.frames, self.styles)

    def screens(self) -> None:
        if not (runs := [run for run in self.runs if run.live or run.screen]):
            _html("notice", ONLY_HIDDEN)
            return
        facts = list(
            dict.fromkeys(f for run in self.state.runs if run.live for f in run.live.facts)
        )
        text = "One training episode of each run: its last moment, or how far it had come."
        _html("heading", "Latest screens", text)
        default = facts[:FACTS_SHOWN]
        shown = widgets.choose_many("Variables", facts, f"{self.name}.variables", default=default)
        _html("screens", runs, shown, self.styles)

    def statuses(self) -> None:
        trials = self.state.grid.trials if self.state.grid else {}
        label = self.state.presentation.label
        shown = [
            status
            for status in self.state.statuses
            if label(status.run.arm.name) not in self.hidden
            # There can be hundreds of trials, and the summary counts the others.
            and (status.run.name not in trials or status.state in ("running", "stalled", "failed"))
        ]
        _html("runs", shown, trials, markup.warnings(self.state), self.styles, label)

    def _downloads(self, panels: dict[str, curves.Lines], options: CurveOptions, stem: str) -> None:
        make = partial(figure_file, panels, self.styles, options.seeds, options.caption)
        with st.container(horizontal=True):
            for suffix in FIGURE_FORMATS:
                name = f"{self.name}-{stem}.{suffix}"
                _download(f"Download {suffix.upper()}", partial(make, suffix), name)


def _chart(spec: charts.Spec) -> None:
    st.vega_lite_chart(spec=spec, theme=None, width="stretch")
