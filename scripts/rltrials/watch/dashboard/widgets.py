"""Controls whose choices are kept in the page's address."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st

from rltrials.watch.dashboard.curves import BANDS


@dataclass(frozen=True)
class CurveOptions:
    smoothing: float
    band: str
    seeds: bool

    @property
    def caption(self) -> str:
        smoothed = f", smoothed over {self.smoothing:.0%} of the steps" if self.smoothing else ""
        seeds = "; thin lines: seeds" if self.seeds else ""
        return f"Training data{smoothed}. Line: mean of seeds; band: {self.band.lower()}{seeds}."


def choose(
    widget: Callable[..., Any], label: str, options: Sequence[str], key: str, **settings: Any
) -> str:
    """The user's choice while it is on offer, and otherwise `default` or the first option."""
    wanted = (_chosen(key), settings.pop("default", None))
    value = next((choice for choice in wanted if choice in options), None) or options[0]
    widget(label, options, **_kept(key, value), **settings)
    return value


def percent(label: str, key: str, least: int, default: int) -> float:
    offered = {str(number): number for number in range(least, 51)}
    value = offered.get(_chosen(key), default)
    st.slider(label, least, 50, format="%d%%", **_kept(key, value))
    return value / 100


def choose_many(label: str, options: Sequence[str], key: str, **settings: Any) -> list[str]:
    return st.multiselect(
        label, options, key=key, wrap=True, bind="query-params", persist_state="session", **settings
    )


def curve_options() -> CurveOptions:
    smoothing = percent("Smoothing", "smoothing", 0, 5)
    band = choose(st.selectbox, "Band", BANDS, "band")
    return CurveOptions(smoothing, band, toggle("Seeds", "seeds", default=True))


def toggle(label: str, key: str, default: bool = False) -> bool:
    value = {"True": True, "False": False}.get(_chosen(key), default)
    st.toggle(label, **_kept(key, value))
    return value


def text(label: str, key: str) -> str:
    st.text_input(label, **_kept(key, value := _chosen(key)))
    return value


def page(count: int, key: str) -> int:
    """From 1. A filter that leaves too few pages leads back to the first."""
    chosen = _chosen(key)
    value = int(chosen) if re.fullmatch(r"[1-9][0-9]{0,8}", chosen) else 1
    value = value if value <= count else 1
    if count > 1:
        st.number_input(f"Page of {count:,}", 1, count, width=140, **_kept(key, value))
    return value


def _chosen(key: str) -> str:
    """The session knows best, since a refresh can still carry the address from before a click."""
    addressed = st.query_params.get(key, "")
    chosen: str = st.session_state.get(f"chosen {key}", addressed)
    if chosen != addressed:
        st.query_params[key] = chosen
    return chosen


def _kept(key: str, value: object) -> dict[str, Any]:
    """Streamlit's own binding forgets a choice whose widget or option is not on the page."""
    if st.session_state.get(key) != value:
        st.session_state[key] = value

    def remember() -> None:
        st.session_state[f"chosen {key}"] = str(st.session_state[key])

    return {"key": key, "on_change": remember}
