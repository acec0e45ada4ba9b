"""Keep a laptop from sleeping while a study runs."""

import shutil
import subprocess
import sys

import psutil

INHIBITORS = (
    ("caffeinate", "-i"),
    ("systemd-inhibit", "--what=idle:sleep", "--who=rltrials", "--why=A study is running"),
)


def keep_awake() -> subprocess.Popen[bytes] | None:
    """Hold off sleep while the returned process is kept.

    It waits on a pipe from this one, so it ends even if this process is killed.
    """
    quiet = subprocess.DEVNULL
    for command in INHIBITORS:
        if shutil.which(command[0]) and not subprocess.call([*command, "true"], stderr=quiet):
            return subprocess.Popen([*command, "cat"], stdin=subprocess.PIPE, stderr=quiet)
    if psutil.sensors_battery():
        print("Note: this laptop could not be kept awake. Turn off its sleep.", file=sys.stderr)
    return None
