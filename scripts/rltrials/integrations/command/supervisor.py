"""Runs a command, and sees to it that no process of its tree outlives the job.

`python supervisor.py WORD...` reads a pipe from the job. A byte on it
sends the tree SIGTERM. When it closes, as it does however the job dies, the tree is killed.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36
LEFTOVER_SECONDS = 3
"""What the processes that a script leaves behind get to end in, as a logger may still flush."""


def main(words: list[str]) -> int:
    if sys.platform == "linux":  # Orphans become our children, even those that leave the session.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # A scheduler signals the script itself.
    try:
        script = subprocess.Popen(words, stdin=subprocess.DEVNULL)
    except OSError as error:
        print(f"Cannot run {words[0]}: {error.strerror}.", file=sys.stderr)
        return 127
    ended: dict[int, int] = {}
    while script.pid not in ended:
        if select.select([0], [], [], 0.05)[0]:
            if not os.read(0, 1):
                break
            _signal_tree(signal.SIGTERM)
        ended = _reap()
    else:
        _signal_tree(signal.SIGTERM)
        deadline = time.monotonic() + LEFTOVER_SECONDS
        while _signal_tree(0) and time.monotonic() < deadline:
            time.sleep(0.02)
            _reap()
    while _signal_tree(signal.SIGKILL):
        time.sleep(0.02)
        _reap()
    script.returncode = code = ended.get(script.pid, -signal.SIGKILL)
    return code if code >= 0 else 128 - code


def _signal_tree(number: int) -> int:
    """Returns how many processes it has."""
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return 0
    import psutil  # Only now, as that takes longer than a short script.

    tree = psutil.Process().children(recursive=True)
    for process in tree:
        with suppress(psutil.Error):
            process.send_signal(number)
    return len(tree)


def _reap() -> dict[int, int]:
    """The exit codes of the children that have ended. Their CPU time now counts as ours."""
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    return ended


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
