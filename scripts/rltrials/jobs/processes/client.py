"""Hands a job to the fork server. Every job runs this, so it imports next to nothing."""

import json
import os
import signal
import socket
import struct
from contextlib import suppress

ADDRESS = "RLTRIALS_FORK_SERVER"
STARTED = b"."
_CREDENTIALS = struct.Struct("iII")


def run_on_server(words: list[str]) -> int | None:
    """The job's exit status, or None if it needs a process of its own.

    Libraries read the number of threads, and may look for GPUs, as they are imported.
    """
    address, needs = os.environ.pop(ADDRESS, None), words[3:5]
    if not address or (needs and list(map(float, needs)) != [1, 0]):
        return None
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    request = {"words": words, "folder": os.getcwd(), "variables": dict(os.environ)}  # noqa: PTH109
    with socket.socket(socket.AF_UNIX) as server:
        started = False
        with suppress(ConnectionError):  # The server may be gone, as its controller was killed.
            server.connect(f"\0{address}")
            if is_own_user(server):
                socket.send_fds(server, [b" "], [0, 1, 2])
                server.sendall(json.dumps(request).encode() + b"\n")
                started = server.recv(1) == STARTED
        if not started:
            return None
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The job saves first.
        status = server.recv(1)
    return status[0] if status else 1


def is_own_user(connection: socket.socket) -> bool:
    """An abstract socket has no file whose permissions could keep others out."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return _CREDENTIALS.unpack(peer)[1] == os.geteuid()
