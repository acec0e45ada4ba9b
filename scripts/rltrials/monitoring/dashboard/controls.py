"""Widgets whose choices outlast a refresh, a change of view and options that come and go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st

from rltrials.monitoring.dashboard.series import BANDS


@dataclass(frozen=True)
class CurveOptions:
    smoothing: float
    band: str
    seeds: bool

    @property
    def caption(self) -> str:
        smoothed = f", smoothed over {self.smoothing:.0%} of the steps" * (self.smoothing > 0)
        seeds = "; thin lines: seeds" * self.seeds
        return f"Training data{smoothed}. Line: mean of seeds; band: {self.band.lower()}{seeds}."


def choose(
    widget: Callable[..., Any], label: str, options: Sequence[str], key: str, **settings: Any
) -> str:
    """The user's choice while it is on offer, and otherwise the first option, which may change."""
    state, chosen = st.session_state, f"{key} chosen"
    value = state[chosen] if state.get(chosen) in options else options[0]
    if state.get(key) != value:
        state[key] = value
    widget(
        label, options, key=key, on_change=lambda: state.update({chosen: state[key]}), **settings
    )
    return value


def percent(label: str, least: int, default: int) -> float:
    value = st.slider(label, least, 50, default, format="%d%%", key=label, persist_state="session")
    return value / 100


def choose_many(label: str, options: Sequence[str], key: str, **settings: Any) -> list[str]:
    return st.multiselect(label, options, key=key, wrap=True, persist_state="session", **settings)


def curve_options() -> CurveOptions:
    smoothing = percent("Smoothing", 0, 5)
    band = st.selectbox("Band", BANDS, key="band", persist_state="session")
    seeds = st.toggle("Seeds", True, key="seeds", persist_state="session")
    return CurveOptions(smoothing, band, seeds)
