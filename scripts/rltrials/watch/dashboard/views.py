"""The views of a study's training. Each is offered once the study has the data for it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st

from rltrials.storage.paths import FIGURE_FORMATS
from rltrials.watch.dashboard import charts, curves, downloads, widgets
from rltrials.watch.dashboard.figure_files import figure_file
from rltrials.watch.dashboard.markup import show
from rltrials.watch.dashboard.recorded import Column, columns, first_steps
from rltrials.watch.dashboard.study_state import StudyState
from rltrials.watch.dashboard.widgets import CurveOptions

POINTS, SMALL_POINTS, PANELS_ACROSS = 300, 100, 3
FACTS_SHOWN = 6
ONLY_HIDDEN = "Only hidden arms have recorded this."


class Views:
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
            show("notice", "No run has recorded an update yet.")
            return
        with self.side:
            name = widgets.choose(st.selectbox, "Curve", list(known), f"{self.name}.curve")
            options = widgets.curve_options()
            share = widgets.percent("Final window", "window", 1, 10)
        column = known[name]
        lines = curves.lines(self.frames, name, options.smoothing, options.band, POINTS)
        if lines is None:
            show("notice", ONLY_HIDDEN)
            return
        left, right = st.columns([2, 1], gap="medium")
        with left:
            show("heading", column.label, column.note)
            show("legend", self.frames, self.styles, options.caption)
            _chart(charts.curve_chart(lines, column.label, self.styles, options.seeds, 400))
            self._downloads({column: lines}, options, column.name)
        with right:
            window = curves.final_window(self.frames, column.name, share)
            steps = f"{window.start:,.0f} to {window.end:,.0f}"
            text = f"Each seed's mean over training steps {steps}, the last that all arms share."
            show("heading", "Final window", text)
            show("window", window, self.frames, self.styles)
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
            show("notice", ONLY_HIDDEN)
            return
        show("legend", self.frames, self.styles, options.caption)
        for start in range(0, len(panels), PANELS_ACROSS):
            cells = st.columns(PANELS_ACROSS)
            for cell, (column, lines) in zip(cells, panels[start:], strict=False):
                with cell:
                    _chart(charts.curve_chart(lines, column.label, self.styles, options.seeds, 220))
                    if column.note:
                        show("note", column.note)
        self._downloads(dict(panels), options, stem)

    def reached(self) -> None:
        if not (reached := first_steps(self.runs)):
            show("notice", ONLY_HIDDEN)
            return
        text = "Of the seeds that have begun, how many have got there in a training episode."
        show("heading", "Reached in training", text)
        begun = Counter(run.key.arm for run in self.runs if run.has_begun)
        show("first_steps", reached, begun, self.frames, self.styles)

    def screens(self) -> None:
        if not (runs := [run for run in self.runs if run.live or run.screen]):
            show("notice", ONLY_HIDDEN)
            return
        facts = list(
            dict.fromkeys(f for run in self.state.runs if run.live for f in run.live.facts)
        )
        text = "One training episode of each run: its last moment, or how far it had come."
        show("heading", "Latest screens", text)
        default = facts[:FACTS_SHOWN]
        shown = widgets.choose_many("Variables", facts, f"{self.name}.variables", default=default)
        show("screens", runs, shown, self.styles)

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
        show("runs", shown, trials, self.state.warnings, self.styles, label)

    def _downloads(
        self, panels: dict[Column, curves.Lines], options: CurveOptions, stem: str
    ) -> None:
        """A file leaves the page, so its name and its note say what it is of."""
        about = ["exploratory"] if self.state.exploratory else []
        notes = ["Exploratory run."] if self.state.exploratory else []
        for task in self.state.tasks:
            about.append(task)
            notes.append(f"Task: {task}.")
        caption = " ".join([*notes, options.caption])
        make = partial(figure_file, panels, self.styles, options.seeds, caption)
        with st.container(horizontal=True):
            for suffix in FIGURE_FORMATS:
                name = f"{'-'.join([self.name, *about, stem])}.{suffix}"
                downloads.offer(f"Download {suffix.upper()}", name, partial(make, suffix))


def _chart(spec: charts.Spec) -> None:
    st.vega_lite_chart(spec=spec, theme=None, width="stretch")
