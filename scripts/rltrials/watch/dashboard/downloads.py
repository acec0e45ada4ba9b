"""Links that make a file when they are followed."""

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

from rltrials.watch.dashboard.markup import show


@dataclass
class _Downloads:
    """The downloads of one open page. Its session holds it, so it ends with the session."""

    token: str = field(default_factory=secrets.token_hex)
    makers: dict[str, Callable[[], bytes]] = field(default_factory=dict)


_pages: WeakValueDictionary[str, _Downloads] = WeakValueDictionary()


def offer(label: str, name: str, make: Callable[[], bytes]) -> None:
    """A link whose address stays the same for as long as the page is open.

    Streamlit's download button gets a new id at each refresh, and loses a click that meets one.
    """
    downloads = st.session_state.setdefault("downloads", _Downloads())
    name = re.sub(r"[^\w.+-]", "_", name)
    downloads.makers[name] = make
    _pages[downloads.token] = downloads
    show("download", label, f"download/{downloads.token}/{quote(name)}", width="content")


def _send(request: Request) -> Response:
    downloads, name = _pages.get(request.path_params["token"]), request.path_params["name"]
    if not (downloads and name in downloads.makers):
        return PlainTextResponse("This link has expired. Reload the dashboard.", 404)
    headers = {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}",
        "Cache-Control": "no-store",
    }
    return Response(downloads.makers[name](), headers=headers)


ROUTE = Route("/download/{token}/{name}", _send)
