"""Refuse a secret before anything stores it."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rltrials.errors import UserError, abridged, warn_once
from rltrials.storage.paths import StudyPaths, glob
from rltrials.storage.secrets import find_secrets
from rltrials.study.grid import Grid

_ADVICE = (
    "Put it in an environment variable instead, as with `export MY_TOKEN=...` before you run: "
    "scripts inherit it, and your own code can read `os.environ` where it needs the value. For a "
    "script that takes it only as a "
    """flag, begin `run` with `sh -c 'exec "$@" --token "$MY_TOKEN"' sh`."""
)
_KEEP = "`rltrials keep PLAN --setting KEY --why TEXT` then keeps the runs that were made with it."


def refuse_secrets(settings: Any, stored: Iterable[Path] = ()) -> None:
    """A study goes on with one that its `stored` files hold already: that must be revoked."""
    if not (found := find_secrets(settings)):
        return
    held = find_secrets([json.loads(file.read_bytes()) for file in stored if file.exists()])
    new = [value for value in found if value not in held]
    places = abridged(list(dict.fromkeys(found[value] for value in new or found)), 12)
    if new:
        raise UserError(
            f"{places}: this looks like a secret, and would be stored with the study. {_ADVICE}"
        )
    warn_once(
        f"This study was stored with what looks like a secret, in {places}. Revoke it before you "
        f"send the folder or publish the registration. {_ADVICE} {_KEEP}"
    )


def stored_settings(grid: Grid) -> list[dict[str, Any]]:
    """With the defaults of a user's classes, which may have been read from the environment."""
    given = grid.plan.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return [*(arm.settings() for arm in grid.played_arms()), given]


def files_of_settings(study: StudyPaths) -> Iterator[Path]:
    yield from glob(study.frozen_plan("*"))
    yield from study.folder.glob("runs/*/*/trained.json")


def reason(why: str) -> str:
    """The text of `--why`, as it is to be stored."""
    if not why.strip():
        raise UserError("--why is empty. Give the reason, as the report should state it.")
    if find_secrets(why):
        raise UserError("--why seems to hold a secret, and the report would state it. Take it out.")
    return why.strip()
