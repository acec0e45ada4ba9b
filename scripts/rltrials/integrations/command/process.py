"""A script's process, as its job starts, stops and ends it."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from rltrials.api.interpreters import reporting, search_path


class Process:
    def __init__(self, supervisor: subprocess.Popen[bytes]) -> None:
        self._supervisor = supervisor

    def wait(self, seconds: float) -> int | None:
        """Its exit status, or None if it is still going."""
        with suppress(subprocess.TimeoutExpired):
            return self._supervisor.wait(seconds)
        return None

    def terminate(self) -> None:
        """Send SIGTERM to its whole tree."""
        assert self._supervisor.stdin
        with suppress(BrokenPipeError):
            self._supervisor.stdin.write(b".")


@contextmanager
def running(
    words: list[str], folder: Path, more_variables: Mapping[str, str] | None = None
) -> Iterator[Process]:
    """The tree is gone when the block has ended. Its output joins the job's."""
    variables = os.environ | {"PATH": search_path(), "PYTHONUNBUFFERED": "1", "PWD": str(folder)}
    variables.pop("PYTHONSAFEPATH", None)  # Jobs set it, and it would hide a script's neighbours.
    with subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("supervisor.py")), *reporting(words)],
        cwd=folder,
        env=variables | dict(more_variables or {}),
        stdin=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,  # It must outlive a kill of the workflow's process group.
    ) as supervisor:
        yield Process(supervisor)
    # In case the supervisor was itself killed, or cannot adopt orphans on this system.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(supervisor.pid, signal.SIGKILL)
