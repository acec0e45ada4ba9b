"""Addresses that make a file when they are fetched.

Streamlit's download button gets a new id at each refresh, and loses a click that meets one.
"""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote
from weakref import WeakValueDictionary

import streamlit as st
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route


@dataclass
class _Offers:
    """What one open page offers. Its session holds it, so it ends with the session."""

    token: str = field(default_factory=secrets.token_hex)
    makers: dict[str, Callable[[], bytes]] = field(default_factory=dict)


_pages: WeakValueDictionary[str, _Offers] = WeakValueDictionary()


def offer(name: str, make: Callable[[], bytes]) -> str:
    """The address of a file, which stays the same for as long as the page is open."""
    offers = st.session_state.setdefault("offers", _Offers())
    name = re.sub(r"[^\w.+-]", "_", name)
    offers.makers[name] = make
    _pages[offers.token] = offers
    return f"download/{offers.token}/{quote(name)}"


def _send(request: Request) -> Response:
    offers, name = _pages.get(request.path_params["token"]), request.path_params["name"]
    if not (offers and name in offers.makers):
        return PlainTextResponse("This link has expired. Reload the dashboard.", 404)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}",
        "Cache-Control": "no-store",
    }
    return Response(offers.makers[name](), headers=headers, media_type="application/octet-stream")


ROUTE = Route("/download/{token}/{name}", _send)
