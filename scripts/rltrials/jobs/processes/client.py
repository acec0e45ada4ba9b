"""Hands a job to the fork server. Every job runs this, so it imports next to nothing.

`socket`, `signal` and `json` would double the time that Python takes to start.
"""

import _signal
import _socket
import marshal
import os
import sys

ADDRESS = "RLTRIALS_FORK_SERVER"
STARTED = b"."
_INT = 4  # Bytes, of a descriptor and of a user's number.


def run_on_server(words: list[str]) -> int | None:
    """The job's exit status, or None if it needs a process of its own.

    Libraries read the number of threads, and may look for GPUs, as they are imported.
    """
    address, needs = os.environ.pop(ADDRESS, None), words[3:5]
    if not address or (needs and list(map(float, needs)) != [1, 0]):
        return None
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    request = {"words": words, "folder": os.getcwd(), "variables": dict(os.environ)}  # noqa: PTH109
    server = _socket.socket(_socket.AF_UNIX)
    try:
        if not _start(server, address, marshal.dumps(request)):
            return None
        _signal.signal(_signal.SIGINT, _signal.SIG_IGN)  # The job saves first.
        status = server.recv(1)
    finally:
        server.close()
    return status[0] if status else 1


def _start(server: _socket.socket, address: str, request: bytes) -> bool:
    streams = b"".join(number.to_bytes(_INT, sys.byteorder) for number in range(3))
    try:
        server.connect(f"\0{address}")
        if not is_own_user(server):
            return False
        server.sendmsg([b" "], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
        server.sendall(request)
        return server.recv(1) == STARTED
    except ConnectionError:  # The server may be gone, as its controller was killed.
        return False


def is_own_user(connection: _socket.socket) -> bool:
    """An abstract socket has no file whose permissions could keep others out."""
    peer = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 3 * _INT)
    return int.from_bytes(peer[_INT : 2 * _INT], sys.byteorder) == os.geteuid()
