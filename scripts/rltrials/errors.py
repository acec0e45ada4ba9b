"""Errors and warnings for users, which name the cause and the fix, and need no traceback."""

import difflib
import errno
import importlib.util
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Something that the user can fix. The message names the cause and the fix."""


class Diverged(UserError):
    """A run reached numbers that are not finite. That is a result: the run counts as failed."""


class Stopped(BaseException):
    """The job saved its work and left, to go on later. `status` is the ledger's word for it."""

    def __init__(self, status: str) -> None:
        super().__init__(status)
        self.status = status


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Free some space and run the same command: it will carry on."
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or else all of them."""
    choices = list(choices)
    close = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices)}."


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"Error: {explain(error)}")


# Every other extra has the name of its package.
_PACKAGES = {"openenv": "websockets"}


def require_extra(extra: str, purpose: str) -> None:
    """Raise a UserError that says what to install."""
    package = _PACKAGES.get(extra, extra)
    if importlib.util.find_spec(package) is None:
        command = shlex.join([sys.executable, "-m", "pip", "install", package])
        raise UserError(
            f"{purpose} needs the optional extra rltrials[{extra}]. Install it with `{command}`."
        )
