"""Widgets whose choices outlast a refresh, a change of view and options that come and go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st

from rltrials.environments.registry import DASHBOARD_VARIABLES
from rltrials.monitoring.dashboard.series import BANDS

_MANY: dict[str, Any] = {"wrap": True, "persist_state": "session"}


@dataclass(frozen=True)
class Drawing:
    smoothing: float
    band: str
    seeds: bool

    @property
    def words(self) -> str:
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


def hidden_arms(study: str, arms: Sequence[str]) -> list[str]:
    """Arms are hidden rather than picked, so that one that starts later shows."""
    return st.multiselect("Hide arms", arms, key=f"{study} hidden", placeholder="None", **_MANY)


def variables(study: str, names: Sequence[str]) -> list[str]:
    usual = [name for name in DASHBOARD_VARIABLES if name in names]
    default = usual or names[: len(DASHBOARD_VARIABLES)]
    return st.multiselect("Variables", names, default, key=f"{study} variables", **_MANY)


def drawing() -> Drawing:
    smoothing = percent("Smoothing", 0, 5)
    band = st.selectbox("Band", BANDS, key="band", persist_state="session")
    seeds = st.toggle("Seeds", True, key="seeds", persist_state="session")
    return Drawing(smoothing, band, seeds)
