"""The page's text and tables as escaped HTML, since Streamlit would read names as Markdown."""

import base64
import re
from pathlib import Path
from statistics import fmean
from typing import Any

import streamlit as st
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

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


def show(macro: str, *arguments: Any, **layout: Any) -> None:
    st.html(render(macro, *arguments), **layout)
