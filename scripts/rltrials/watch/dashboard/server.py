"""Serves the page, and makes no connection of its own."""

import errno
import ipaddress
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import streamlit as st
import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from streamlit.web.bootstrap import load_config_options

from rltrials.errors import UserError
from rltrials.plan.model import Plan
from rltrials.watch.dashboard import downloads
from rltrials.watch.dashboard.page import page

# These win over a user's own Streamlit configuration.
OPTIONS = {
    "browser.gatherUsageStats": False,
    "server.headless": True,
    "server.baseUrlPath": "",
    "server.fileWatcherType": "none",
    "runner.postScriptGC": False,  # It would walk the whole heap at each refresh.
    "client.toolbarMode": "minimal",
    "client.showErrorLinks": False,
    "theme.base": "light",  # The arms' colours are chosen for white.
    "theme.primaryColor": "#444444",  # So that colour always means an arm.
}


def serve(
    source: Path, named: Callable[[], Plan] | None, host: str, port: int, refresh: float
) -> None:
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        local = ipaddress.ip_address(address).is_loopback
        # On loopback, a request under another name comes from a site that points its name here.
        names = ["localhost", "127.0.0.1", host, address] if local else ["*"]
        app = st.App(lambda: page(source, named, refresh), routes=[downloads.ROUTE])
        where = {"server.address": address, "server.port": port, "server.allowedHosts": names}
        load_config_options(OPTIONS | where)
        if not local:
            print(
                f"Warning: the dashboard has no password. Anyone who can reach port {port} of "
                "this machine can read the study.",
                file=sys.stderr,
            )
        shown = f"[{address}]" if ":" in address else address
        print(f"Open http://{shown}:{port} in a browser. Ctrl-C ends the dashboard.", flush=True)
        config = uvicorn.Config(_same_origin(app), log_level="warning", timeout_graceful_shutdown=3)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(
                f"Port {port} is taken, perhaps by another `rltrials watch`. "
                "Name another with --port, or give --port 0 for any free one."
            ) from None
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Give --host an address of "
            "this machine, and --port a number from 1024."
        ) from None


def _same_origin(app: ASGIApp) -> ASGIApp:
    """Refuse other sites here: to judge one, Streamlit asks a web service for our address."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        origin = headers.get("origin")
        if origin is None or origin.partition("://")[2] == headers.get("host"):
            await app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            refusal = PlainTextResponse("Only the dashboard's own page may ask.", 403)
            await refusal(scope, receive, send)

    return guarded
