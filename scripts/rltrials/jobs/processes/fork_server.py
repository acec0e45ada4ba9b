"""Forks a fresh process for each small local job, from one that has their libraries."""

import marshal
import os
import secrets
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rltrials.jobs.processes.client import ADDRESS, STARTED, is_own_user
from rltrials.jobs.processes.job import Job
from rltrials.jobs.processes.preloading import ONE_THREAD, preload
from rltrials.jobs.processes.supervisor import supervise


class ForkServer:
    """The controller's end. The server leaves when the controller does, and its jobs go on."""

    def __init__(self) -> None:
        os.environ[ADDRESS] = address = f"rltrials-{secrets.token_hex(8)}"
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"\0{address}")
            listener.listen(socket.SOMAXCONN)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                env=os.environ | ONE_THREAD,
            )

    def close(self) -> None:
        os.environ.pop(ADDRESS, None)
        self._process.communicate()


def _serve(listener: socket.socket) -> None:
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        _reap(os.WNOHANG)
        with listener.accept()[0] as client:
            if not is_own_user(client):
                continue
            streams = socket.recv_fds(client, 1, 3)[1]
            if request := _request(client):
                began, cpu = time.time(), time.process_time()
                job = Job.parse(request["words"])
                preload(job)
                cpu = time.process_time() - cpu  # The job that first needs a library pays for it.
                if not os.fork():
                    listener.close()
                    _take_place_of_client(request, streams)
                    _run(client, job, cpu, time.time() - began)
            for stream in streams:
                os.close(stream)
    listener.close()
    _reap(0)


def _request(client: socket.socket) -> dict[str, Any] | None:
    """None if the client was killed before it had sent all."""
    with suppress(EOFError, ConnectionError), client.makefile("rb") as stream:
        return marshal.load(stream)
    return None


def _reap(options: int) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _take_place_of_client(request: dict[str, Any], streams: Sequence[int]) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["variables"])
    tempfile.tempdir = None
    if generator := sys.modules.get("numpy.random"):  # Unlike Python's own, it ignores a fork.
        generator.seed()


def _run(client: socket.socket, job: Job, cpu_seconds: float, waited: float) -> None:
    def stop_with_client() -> None:
        with suppress(ConnectionError):
            client.sendall(STARTED)
            client.recv(1)
        os.kill(os.getpid(), signal.SIGTERM)

    watcher = threading.Thread(target=stop_with_client, daemon=True)
    status = supervise(job, cpu_seconds, watcher.start, waited)
    with suppress(ConnectionError):
        client.sendall(bytes([status]))
    os._exit(0)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _serve(socket.socket(fileno=int(sys.argv[1])))
