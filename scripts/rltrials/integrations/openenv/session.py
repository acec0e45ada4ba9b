"""A process's one session with a server: time-outs, retries, and the wait for a free place."""

import functools
import json
import logging
import os
import re
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from rltrials.errors import UserError

Message = dict[str, Any]

# A server may have a single place, so an idle session gives it up to the study's other jobs.
IDLE_SECONDS = 0.5
POLL_SECONDS = 0.25
FIRST_BACKOFF_SECONDS = 1.0
# If an action's own validator raises, openenv 0.10 fails to write pydantic's faults as JSON.
_UNSENDABLE_FAULT = "Unable to serialize unknown type"

log = logging.getLogger(__name__)


class Refused(UserError):
    """The server found a message invalid. `faults` are pydantic's."""

    def __init__(self, message: Message, faults: list[dict[str, Any]]) -> None:
        reasons = "; ".join(": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in faults)
        super().__init__(
            f"The OpenEnv server refuses the {message['type']} {message['data']!r:.200} "
            f"({reasons}). Check environment.action and environment.options."
        )
        self.faults = faults


class _Failed(Exception):
    """The server reported an error, or said something outside the protocol."""


class _Full(_Failed):
    """All of the server's sessions are taken."""


class Session:
    """Serves any number of episodes, by replaying the one that is asked for."""

    def __init__(
        self, url: str, timeout: float, retries: int, patience: float, token_variable: str | None
    ) -> None:
        self._token_variable = token_variable
        self._url, self._timeout, self._retries, self._patience = url, timeout, retries, patience
        parts = urlsplit(url)
        # Without any password or query, since messages reach logs and alerts.
        self._name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._lock = threading.Lock()
        self._open = ExitStack()
        self._socket: ClientConnection | None = None
        self._idle: threading.Timer | None = None
        self._sent: list[Message] = []
        self._replies: list[Message] = []
        self._waited = False

    def play(self, messages: Sequence[Message]) -> list[Message]:
        """The replies to a reset and the steps after it. The last is always asked for afresh."""
        with self._lock:
            if self._idle:
                self._idle.cancel()
            try:
                return self._persist(list(messages))
            finally:
                self._idle = threading.Timer(IDLE_SECONDS, self.release)
                self._idle.daemon = True
                self._idle.start()

    def release(self) -> None:
        with self._lock:
            self._hang_up()

    def _persist(self, messages: list[Message]) -> list[Message]:
        failures, deadline, hung = 0, time.monotonic() + self._patience, ""
        while True:
            try:
                return self._exchange(messages)
            except (OSError, WebSocketException, _Failed) as error:
                self._hang_up()
                if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
                    raise UserError(
                        f"The OpenEnv server at {self._name} denies access. Check environment.url, "
                        "and that environment.token_variable names a variable with a valid token."
                    ) from None
                if isinstance(error, TimeoutError):
                    hung = f"no reply within {self._timeout:g} s (environment.timeout)"
                # A step that hangs keeps its session, so waiting for that place is futile.
                if isinstance(error, _Full) and not hung:
                    self._wait_for_place(deadline)
                    continue
                cause = hung if isinstance(error, TimeoutError | _Full) else str(error)
            if (failures := failures + 1) > self._retries:
                raise UserError(
                    f"The OpenEnv server at {self._name} failed {failures} time(s) in a row: "
                    f"{cause}. Start or fix it, or correct environment.url, and run the same "
                    "command: it will carry on."
                )
            log.warning("The OpenEnv server at %s failed: %s. Trying again.", self._name, cause)
            time.sleep(min(FIRST_BACKOFF_SECONDS * 2 ** min(failures - 1, 10), 60))

    def _wait_for_place(self, deadline: float) -> None:
        if time.monotonic() >= deadline:
            raise UserError(
                f"The OpenEnv server at {self._name} had no free session for {self._patience:g} s. "
                "Each job needs one: raise its max_concurrent_envs, run fewer jobs at once, or "
                "raise environment.patience."
            ) from None
        if not self._waited:
            self._waited = True
            log.warning("The OpenEnv server at %s has no free session. Waiting.", self._name)
        time.sleep(POLL_SECONDS)

    def _exchange(self, messages: list[Message]) -> list[Message]:
        replies = self._replies if self._sent == messages[:-1] else []
        self._sent, self._replies = [], []  # After a fault, the server could stand anywhere.
        replies = [*replies, *map(self._ask, messages[len(replies) :])]
        self._sent, self._replies = messages, replies
        return replies

    def _ask(self, message: Message) -> Message:
        socket = self._socket = self._socket or self._connect()
        # A server that is full says so and hangs up at once. Its word is still there to read.
        with suppress(ConnectionClosed):
            socket.send(json.dumps(message))
        match _parsed(socket.recv(self._timeout)):
            case {"type": "observation", "data": {"observation": dict()} as data}:
                return data
            case {"type": "error", "data": {"code": "CAPACITY_REACHED"}}:
                raise _Full
            case {"type": "error", "data": {"code": "VALIDATION_ERROR", "errors": faults}}:
                raise Refused(message, faults)
            case {"type": "error", "data": {"code": "SESSION_ERROR", "message": str(text)}} if (
                _UNSENDABLE_FAULT in text
            ):
                self._hang_up()  # As the server has.
                fault = {"type": "value_error", "loc": (), "msg": "a validator raised an error"}
                raise Refused(message, [fault])
            case {"type": "error", "data": {"message": text}}:
                raise _Failed(f"it answered {message!r:.200} with the error {text!r:.300}")
            case other:
                raise _Failed(f"its reply {other!r:.80} is not of OpenEnv's protocol")

    def _connect(self) -> ClientConnection:
        local = urlsplit(self._url).hostname in ("localhost", "127.0.0.1", "::1")
        return self._open.enter_context(
            connect(
                self._url,
                additional_headers=self._headers(),
                proxy=None if local else True,
                open_timeout=self._timeout,
                close_timeout=1,
                ping_interval=None,  # A server answers no ping during a slow step.
                max_size=2**27,
            )
        )

    def _headers(self) -> dict[str, str]:
        if not (name := self._token_variable):
            return {}
        # The library's own error would quote a token that no header can hold.
        if not re.fullmatch(r"[!-~]+", token := os.environ.get(name, "").strip()):
            raise UserError(
                f"environment.token_variable: {name} holds no token here. Export it wherever the "
                "study's jobs run."
            )
        return {"Authorization": f"Bearer {token}"}

    def _hang_up(self) -> None:
        self._socket, self._sent, self._replies = None, [], []
        self._open.close()


def _parsed(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


shared_session = functools.cache(Session)
