"""Imports the libraries of small local jobs once, and forks a fresh process for each job.

It never imports a user's code, so no job sees what another one did.
"""

import gc
import importlib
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
from functools import cache
from typing import Any

from rltrials.jobs.processes.client import ADDRESS, STARTED, is_own_user
from rltrials.jobs.processes.job import FUNCTIONS, Job
from rltrials.jobs.processes.supervisor import supervise
from rltrials.storage.paths import StudyPaths

# As Snakemake sets them for a job with one thread. A pool of threads would not survive a fork.
ONE_THREAD = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")
} | {"JE_ARROW_MALLOC_CONF": "background_thread:false"}  # pandas loads Arrow, which has one.
_STATISTICS = ("rltrials.analysis.summaries",)
# What a job imports only once it is under way.
_LATE_IMPORTS = {
    "evaluate": ("gymnasium.envs.classic_control",),
    "figure": (
        "rltrials.report.figures.render",
        *(f"matplotlib.backends.backend_{name}" for name in ("agg", "pdf", "svg")),
    ),
    **dict.fromkeys(("look", "stats", "report"), _STATISTICS),
}


class ForkServer:
    """The controller's end. The server leaves when the controller does, and its jobs go on."""

    def __init__(self, learner_modules: Sequence[str]) -> None:
        os.environ[ADDRESS] = address = f"rltrials-{secrets.token_hex(8)}"
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"\0{address}")
            listener.listen(socket.SOMAXCONN)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno()), *learner_modules],
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                env=os.environ | ONE_THREAD,
            )

    def close(self) -> None:
        os.environ.pop(ADDRESS, None)
        self._process.communicate()


def _serve(listener: socket.socket, learner_modules: Sequence[str]) -> None:
    from rltrials.provenance.packages import before_preloading  # The controller needs none of it.

    before_preloading()
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        _reap(os.WNOHANG)
        with listener.accept()[0] as client:
            if not is_own_user(client):
                continue
            streams = socket.recv_fds(client, 1, 3)[1]
            if request := _request(client):
                began, cpu = time.time(), time.process_time()
                job = Job.parse(request["words"])
                _preload(job, learner_modules)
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


def _preload(job: Job, learner_modules: Sequence[str]) -> None:
    names = ["rltrials.jobs.processes.worker", FUNCTIONS[job.name].partition(":")[0]]
    names += _LATE_IMPORTS.get(job.name, ())
    if job.plays and not job.target.startswith("baselines/"):
        names += learner_modules
    gc.disable()  # Imports make little garbage, and a quarter of their time goes to looking.
    _import(*names)
    _read_study(job)
    gc.freeze()  # A collection in a child would otherwise copy every page.
    gc.enable()


@cache
def _import(*names: str) -> None:
    from rltrials.provenance.packages import after_preloading

    for name in names:
        with suppress(Exception):  # The job meets the same fault, and records it.
            importlib.import_module(name)
    _build_models()
    after_preloading()


def _build_models() -> None:
    """Pydantic would build each when a job first uses it, which costs more than a small job."""
    from rltrials.api.settings.base import Settings
    from rltrials.storage.records import Fields

    models: list[Any] = [Settings, Fields]
    for model in models:
        models += model.__subclasses__()
        with suppress(Exception):
            model.model_rebuild()  # It builds none twice.


def _read_study(job: Job) -> None:
    """The files that grow with a study, and that every job reads."""
    from rltrials.storage.aliases import AliasTable
    from rltrials.storage.plans import CodeRecord, FrozenPlan
    from rltrials.storage.records import read_ahead

    study = StudyPaths(job.paths.study)
    read_ahead(AliasTable, study.aliases)
    if (frozen := read_ahead(FrozenPlan, job.frozen_plan)) and frozen.code:
        read_ahead(CodeRecord, study.code_record(frozen.code.key))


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
    _serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
