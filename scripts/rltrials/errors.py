"""Errors and warnings for users, which name the cause and the fix, and need no traceback."""

import difflib
import errno
import importlib.util
import os
import shlex
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from signal import Signals

DEPLOYMENT = "RLTRIALS_DEPLOYMENT"
"""Set for jobs that Snakemake runs in a conda environment."""
DISK_FULL = "The disk is full. Free some space and run the same command: it will carry on."
_held_warnings: list[list[str]] = []


class UserError(Exception):
    """Something that the user can fix. The message names the cause and the fix."""


class Diverged(UserError):
    """A run reached numbers that are not finite. That is a result: the run counts as failed."""


class Unsound(UserError):
    """A plan that could run, and would mislead. Where a study is under way, this only warns.

    Such a study was begun by an earlier release, and its runs must resume.
    """


class Stopped(BaseException):
    """The job saved its work and left, to go on later. `status` is the ledger's word for it."""

    def __init__(self, status: str) -> None:
        super().__init__(status)
        self.status = status


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DISK_FULL
    if isinstance(error, OSError) and error.filename and error.errno in (errno.EROFS, errno.EACCES):
        return f"{error.filename}: {error.strerror}. Get access to it, or work on a copy."
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def signal_name(number: int) -> str:
    return Signals(number).name if number in set(Signals) else "a real-time signal"


def describe_exit(status: int) -> str:
    """Python gives a signal as a negative status, and a shell adds 128 to it."""
    if status < 0 or status - 128 in set(Signals):
        return f"was ended by {signal_name(abs(status) % 128)}"
    return f"exited with status {status}"


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or else all of them."""
    choices = list(choices)
    close = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices)}."


def abridged(items: Sequence[str], most: int = 5, separator: str = "; ", total: int = 0) -> str:
    """The first few items, and how many more there are, of a `total` if only some are given."""
    more = max(total, len(items)) - most
    rest = [f"and {more:,} more"] if more > 0 else []
    return separator.join([*items[:most], *rest])


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Begin any error with the key or the hypothesis that it is about."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{subject}: {error}") from None


def warn(message: str) -> None:
    if _held_warnings:
        _held_warnings[-1].append(message)
    else:
        print(f"Warning: {message}", file=sys.stderr)


@contextmanager
def warnings_last() -> Iterator[None]:
    _held_warnings.append([])
    try:
        yield
    finally:
        for message in _held_warnings.pop():
            warn(message)


@contextmanager
def warnings_raised() -> Iterator[None]:
    """For a call from Python, whose caller decides what is printed."""
    warn_once.cache_clear()
    _held_warnings.append([])
    try:
        yield
    finally:
        for message in _held_warnings.pop():
            warnings.warn(message, stacklevel=4)


@cache
def warn_once(message: str) -> None:
    """For a check that each arm goes through."""
    warn(message)


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"Error: {explain(error)}")


# Each module of an extra, and what installs it. Every other extra has the name of both.
_PACKAGES = {
    "atari": {"ale_py": "ale-py", "cv2": "opencv-python-headless"},
    "box2d": dict.fromkeys(("Box2D", "pygame"), "gymnasium[box2d]"),
    "hub-data": {"datasets": "datasets"},
    "mujoco": dict.fromkeys(("mujoco", "imageio"), "gymnasium[mujoco]"),
    "openenv": {"websockets": "websockets"},
    "sbx": {"sbx": "sbx-rl"},
    "trl": {name: name for name in ("accelerate", "datasets", "trl")},
}


def require_extra(extra: str, purpose: str, spared: Iterable[str] = ()) -> None:
    """Raise a UserError that says what to install. This purpose needs no `spared` module."""
    modules = _PACKAGES.get(extra, {extra: extra})
    missing = {
        modules[name] for name in modules.keys() - spared if not importlib.util.find_spec(name)
    }
    if missing:
        raise UserError(
            f"{purpose} needs the optional extra rltrials[{extra}]. {how_to_install(*missing)}"
        )


def how_to_install(*packages: str) -> str:
    names = sorted(packages)
    if os.environ.get(DEPLOYMENT) == "apptainer":
        return f"Add {' and '.join(names)} to the image of `resources.container`."
    if DEPLOYMENT in os.environ:
        return (
            f"Add {' and '.join(names)} to a copy of envs/compute.yaml, and name that file as "
            "`resources.conda`."
        )
    return f"Install it with `{shlex.join([sys.executable, '-m', 'pip', 'install', *names])}`."
