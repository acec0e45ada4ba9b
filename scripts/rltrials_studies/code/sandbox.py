"""Run code that nobody has read, and get plain values back."""

import json
import logging
import marshal
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rltrials import UserError
from rltrials_studies.code import seccomp
from rltrials_studies.code.tasks import decode

OPT_IN = "RLTRIALS_UNPROTECTED"
CONFINED = b'["confined"]\n'
SYSTEM_PATHS = ("/usr", "/lib", "/lib64", "/etc/ld.so.cache")
SELF_CHECK = """
import os, socket
def gaps():
    attempts = {
        "open files": lambda: os.open("/", os.O_RDONLY),
        "make sockets": socket.socket,
        "start processes": lambda: os.fork() or os._exit(0),
        "take any amount of memory": lambda: bytes(2**30),
    }
    found = []
    for name, attempt in attempts.items():
        try:
            attempt()
        except (PermissionError, MemoryError):
            continue
        found.append(name)
    return found
"""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Limits:
    """For one run: loading the code and all of its calls."""

    cpu_seconds: float = 1.0
    memory_bytes: int = 256 * 2**20
    output_bytes: int = 256 * 2**10
    wall_seconds: float = 120.0
    """Far above the CPU limit, so that a busy machine changes no verdict."""


Stop = Literal["cpu", "memory", "output", "wall", "crash"]


@dataclass(frozen=True)
class Outcome:
    """One call's plain value, or else why there is none."""

    value: Any = None
    error: str | None = None


@dataclass(frozen=True)
class Execution:
    """What a run gave. The code under test can write its own reply, so trust none."""

    loaded: bool
    """The code compiled, ran to its end, and defined the function."""
    outcomes: tuple[Outcome, ...]
    """One for each call. Calls that were not reached have the reason as their error."""
    stop: Stop | None
    """What cut the run short."""
    cpu_seconds: float


class SandboxError(RuntimeError):
    """The sandbox itself failed. This is never a verdict on the code."""


class Sandbox(AbstractContextManager["Sandbox"]):
    """A fork server, checked at start-up. It makes one run at a time."""

    def __init__(self) -> None:
        faults: list[str] = []
        for wrapper, program in _ways_to_start():
            self._start(wrapper, program)
            fault = self._check(protected=bool(program))
            if fault is None:
                layers = {"bubblewrap": wrapper, "seccomp": program}
                self.protection = " + ".join(name for name in layers if layers[name]) or "none"
                if faults or not program:
                    log.warning("The sandbox's protection is: %s. %s", self.protection, faults)
                return
            self.close()
            faults.append(fault)
        reason = "; ".join(faults) or "seccomp needs Linux on x86-64 or ARM64"
        raise UserError(
            f"Code cannot be confined on this machine ({reason}). Use a Linux machine or container "
            f"that allows seccomp, or set {OPT_IN}=1 to run it with your own rights."
        )

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """The server leaves, and ends any child, when its socket closes."""
        self._endings.close()
        self._control.close()
        if self._server.returncode is None:
            self._complaint = self._server.communicate()[1].strip()

    def run(
        self, code: str, function: str, calls: Sequence[Sequence[Any]], limits: Limits
    ) -> Execution:
        """Load `code` in a fresh process, and call `function` with each list of arguments."""
        arguments = [tuple(call) for call in calls]
        request = (code, function, arguments, limits.cpu_seconds, limits.memory_bytes)
        try:
            reply, stop = self._exchange(marshal.dumps(request), limits)
            self._control.sendall(b".")
            status, cpu_seconds = json.loads(self._endings.readline())
        except (OSError, json.JSONDecodeError) as error:
            self.close()
            raise SandboxError(f"the sandbox's server ended: {self._complaint or error}") from None
        if not reply.startswith(CONFINED):
            raise SandboxError("the sandbox could not set its limits or its seccomp filter")
        if status in (-signal.SIGPROF, -signal.SIGXCPU):
            stop = stop or "cpu"
        return read_reply(reply.removeprefix(CONFINED), len(calls), stop, cpu_seconds)

    def _exchange(self, request: bytes, limits: Limits) -> tuple[bytes, Stop | None]:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                socket.send_fds(self._control, [b"."], [theirs.fileno()])
            ours.sendall(request)
            ours.shutdown(socket.SHUT_WR)
            # The clock starts once the child is confined, which is when the code does.
            reply = ours.recv(len(CONFINED), socket.MSG_WAITALL)
            deadline = time.monotonic() + limits.wall_seconds
            while len(reply) <= limits.output_bytes:
                ours.settimeout(max(deadline - time.monotonic(), 1e-3))
                try:
                    more = ours.recv(2**16)
                except TimeoutError:
                    return reply, "wall"
                if not more:
                    return reply, None
                reply += more
            return reply[: limits.output_bytes], "output"

    def _start(self, wrapper: list[str], program: bytes) -> None:
        source = Path(__file__).with_name("fork_server.py").read_text(encoding="utf-8")
        python = [str(Path(sys.executable).resolve()), "-S", "-P", "-B", "-W", "ignore"]
        # A fixed hash seed gives sets of strings one order. Cluster modules need the library path.
        variables = {"PYTHONHASHSEED": "0", "LD_LIBRARY_PATH": os.getenv("LD_LIBRARY_PATH", "")}
        self._control, theirs = socket.socketpair()
        with theirs:
            self._server = subprocess.Popen(
                [*wrapper, *python, "-c", source, program.hex()],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
                env=variables,
                cwd="/",
                # A signal that asks the job to save and stop must not end its sandbox first.
                start_new_session=True,
            )
        self._endings = self._control.makefile("rb")

    def _check(self, protected: bool) -> str | None:
        """What is wrong with the server that was started, if anything."""
        try:
            (gaps,) = self.run(SELF_CHECK, "gaps", [()], Limits()).outcomes
        except SandboxError as error:
            return str(error)
        if protected and gaps.value != []:
            return gaps.error or f"code could {', '.join(gaps.value)}"
        return None


def _ways_to_start() -> Iterator[tuple[list[str], bytes]]:
    """Wrappers and seccomp programs, safest first. Clusters often forbid bubblewrap."""
    wrappers: list[list[str]] = [[]]
    if bwrap := shutil.which("bwrap"):
        # As process 1 the server is waited for, so its CPU time reaches the ledger.
        options = ["--unshare-all", "--as-pid-1", "--new-session", "--cap-drop", "ALL"]
        for path in (*SYSTEM_PATHS, sys.base_prefix, str(Path(sys.executable).resolve())):
            options += ["--ro-bind-try", path, path]
        wrappers.insert(0, [bwrap, *options, "--remount-ro", "/"])
    if program := seccomp.program():
        yield from ((wrapper, program) for wrapper in wrappers)
    if os.environ.get(OPT_IN) == "1":
        yield from ((wrapper, b"") for wrapper in wrappers)


def read_reply(reply: bytes, calls: int, stop: Stop | None, cpu_seconds: float) -> Execution:
    """`reply` has a line for loading and one for each call; `stop` is a limit known to be hit."""
    steps: list[Outcome] = []
    for line in reply.split(b"\n")[:-1][: calls + 1]:
        step = _read_line(line)
        if not isinstance(step, Outcome):
            stop = stop or step
            break
        steps.append(step)
    if steps and steps[0].error is not None:
        return Execution(False, (steps[0],) * calls, stop, cpu_seconds)
    if len(steps) <= calls:
        stop = stop or "crash"
    unreached = [Outcome(error=f"stopped: {stop}")] * (calls - len(steps[1:]))
    return Execution(bool(steps), (*steps[1:], *unreached), stop, cpu_seconds)


def _read_line(line: bytes) -> Outcome | Stop:
    with suppress(ValueError, TypeError, RecursionError):
        match json.loads(line):
            case ["value", encoded]:
                return Outcome(decode(encoded))
            case ["error", str(message)]:
                return Outcome(error=message)
            case ["memory"]:
                return "memory"
    return "crash"
