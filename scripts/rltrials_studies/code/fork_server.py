"""The inside of the sandbox: a server that forks one confined child for each run.

This file's text is run by a bare interpreter, so it uses the standard library alone. The server
never reads a request or a reply. It only hands each child the socket that carries them, so no
child finds an earlier run's code or results in the memory that it inherits.
"""

import builtins
import ctypes
import io
import json
import marshal
import math
import os
import random
import resource
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any

# A confined child cannot open files, so it can import only what the server already has.
MODULES = (
    "bisect collections copy decimal fractions functools hashlib heapq itertools math operator "
    "random re statistics string typing"
)
PR_SET_SECCOMP, SECCOMP_MODE_FILTER, PR_SET_NO_NEW_PRIVS = 22, 2, 38


class Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("program", ctypes.c_char_p))


class Discard(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


def serve(program: bytes) -> None:
    """Take a socket, fork, and on the next byte end the child and report how it ended."""
    for module in MODULES.split():
        __import__(module)
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    install = installer(program)
    control = socket.socket(fileno=0)
    while channels := socket.recv_fds(control, 1, 1)[1]:
        child = os.fork()
        if child == 0:
            try:
                answer(channels[0], install)
            finally:
                os._exit(0)
        os.close(channels[0])
        control.recv(1)
        os.kill(child, signal.SIGKILL)
        _, status, usage = os.wait4(child, 0)
        ending = [os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime]
        control.sendall(json.dumps(ending).encode() + b"\n")


def installer(program: bytes) -> Callable[[], bool]:
    """A function that puts its process under a seccomp program, and says whether it did."""
    if not program:
        return lambda: True
    prctl = ctypes.CDLL(None).prctl
    prctl.argtypes = (ctypes.c_int, *[ctypes.c_void_p] * 4)
    rules = Filter(len(program) // 8, program)
    return lambda: (
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
        and prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.byref(rules), 0, 0) == 0
    )


def answer(channel: int, install: Callable[[], bool]) -> None:
    """In the child: read a request, shut every door, and reply with a line for each step."""
    stream = io.FileIO(channel, "r+")
    code, function, calls, cpu_seconds, memory_bytes = marshal.loads(stream.readall())

    def reply(*line: Any) -> None:
        unsent = json.dumps(line).encode() + b"\n"
        while unsent:
            unsent = unsent[os.write(channel, unsent) :]

    sys.stdout = sys.stderr = Discard()
    os.closerange(0, channel)
    random.seed(0)
    limit(cpu_seconds, memory_bytes)
    if not install():
        return
    reply("confined")
    namespace: dict[str, Any] = {"__name__": "solution"}

    def load() -> None:
        exec(code, namespace)
        if not callable(namespace.get(function)):
            raise NameError(f"the code defines no function {function!r}")

    if attempt(reply, load):
        for arguments in calls:
            attempt(reply, namespace[function], *arguments)


def limit(cpu_seconds: float, memory_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    else:
        watch_memory(memory_bytes)
    # RLIMIT_CPU counts whole seconds, so it only stands behind the timer.
    resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(cpu_seconds) + 1,) * 2)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)


def watch_memory(memory_bytes: int) -> None:
    """macOS enforces no limit on memory, so look at it a hundred times a second."""
    unit = 1 if sys.platform == "darwin" else 1024

    def look(*_: object) -> None:
        if unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > memory_bytes:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise MemoryError

    # ITIMER_VIRTUAL would stand still in the kernel, where the time of allocating goes.
    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)


def attempt(reply: Callable[..., None], action: Callable[..., Any], *arguments: Any) -> bool:
    try:
        reply("value", encode(action(*arguments)))
    except MemoryError:
        reply("memory")
        os._exit(0)
    except BaseException as error:  # noqa: BLE001 - whatever the code raises is its result
        reply("error", f"{type(error).__name__}: {error}"[:200])
        return False
    return True


def encode(value: Any) -> Any:
    """JSON in which each container names its type. Anything with behaviour is refused."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in (list, tuple, set, dict):
        return [kind.__name__, *map(encode, value.items() if kind is dict else value)]
    raise TypeError(f"a {kind.__name__} is not a plain value")


if __name__ == "__main__":
    serve(bytes.fromhex(sys.argv[1]))
