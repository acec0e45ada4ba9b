"""Widgets whose choices are kept in the page's address, so that a reload or a link has them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st

from rltrials.monitoring.dashboard.series import BANDS

_KEPT: dict[str, Any] = {"bind": "query-params", "persist_state": "session"}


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
    """The user's choice while it is on offer, and otherwise `default` or the first option.

    A widget that Streamlit binds to the address would forget a choice that is not on offer.
    """
    wanted = (st.query_params.get(key), settings.pop("default", None))
    value = next((choice for choice in wanted if choice in options), None) or options[0]
    if st.session_state.get(key) != value:
        st.session_state[key] = value

    def remember() -> None:
        st.query_params[key] = st.session_state[key]

    widget(label, options, key=key, on_change=remember, **settings)
    return value


def percent(label: str, key: str, least: int, default: int) -> float:
    return st.slider(label, least, 50, default, format="%d%%", key=key, **_KEPT) / 100


def choose_many(label: str, options: Sequence[str], key: str, **settings: Any) -> list[str]:
    return st.multiselect(label, options, key=key, wrap=True, **_KEPT, **settings)


def curve_options() -> CurveOptions:
    smoothing = percent("Smoothing", "smoothing", 0, 5)
    band = choose(st.selectbox, "Band", BANDS, "band")
    return CurveOptions(smoothing, band, st.toggle("Seeds", True, key="seeds", **_KEPT))
