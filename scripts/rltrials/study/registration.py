"""Freeze a protocol in a file beside its plan, and hold the plan to it."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rltrials.api.settings.base import digest
from rltrials.errors import UserError
from rltrials.provenance.machine import git_state, utc_now
from rltrials.storage.attempts import read_attempts
from rltrials.storage.paths import RunKey, registration_file
from rltrials.storage.plans import Deviation, Difference, Registration
from rltrials.study.grid import Grid
from rltrials.study.other_results import other_results
from rltrials.study.protocol import differences, protocol, to_register
from rltrials.study.secrets import reason, refuse_secrets, stored_settings

_UNUSED = " If no run reads one of those `files`, list it under `ignore_files`."


def register(plan_file: Path, grid: Grid) -> Registration:
    path = registration_file(plan_file, grid.plan.study)
    if path.exists():
        raise UserError(
            f"{grid.plan.study} is already registered in {path}. Record a change with "
            f"`rltrials amend {_typed(plan_file)} --why TEXT`, or give a new study a new name."
        )
    check_results(grid, None)
    registration = Registration(
        study=grid.plan.study, question=grid.plan.question, deviations=[], **_entry(plan_file, grid)
    )
    registration.write(path)
    return registration


def amend(plan_file: Path, grid: Grid, why: str, also: Sequence[Difference] = ()) -> Deviation:
    """Append the plan's departure from its registration, and return that deviation."""
    path = registration_file(plan_file, grid.plan.study)
    if not path.exists():
        raise UserError(
            f"There is no {path} to amend. Run `rltrials register {_typed(plan_file)}`."
        )
    why = reason(why)
    registration = read_registration(path)
    changes = [*differences(registration.entries[-1].protocol, grid), *also]
    if not changes:
        raise UserError(f"{plan_file} matches its registration. Edit the plan first, then amend.")
    deviation = Deviation(why=why, differences=changes, **_entry(plan_file, grid))
    registration.deviations.append(deviation)
    registration.write(path)
    return deviation


def record_failure(plan_file: Path, grid: Grid, key: RunKey, why: str) -> Deviation | None:
    """Append the deviation that a run counts as failed, if the study is registered."""
    path = registration_file(plan_file, grid.plan.study)
    if not path.exists():
        return None
    registration = read_registration(path)
    _require_unchanged(plan_file, grid, registration)
    change = Difference(setting=str(key), before="to be trained", after="counted as failed")
    deviation = Deviation(why=why, differences=[change], **_entry(plan_file, grid))
    registration.deviations.append(deviation)
    registration.write(path)
    return deviation


def binding_registration(plan_file: Path, grid: Grid) -> Registration | None:
    """The registration that the plan keeps to, or None if the study is exploratory."""
    path = registration_file(plan_file, grid.plan.study)
    if grid.plan.exploratory:
        return None
    registration = read_registration(path) if path.exists() else None
    check_results(grid, registration)
    if registration:
        _require_unchanged(plan_file, grid, registration)
    return registration


def _require_unchanged(plan_file: Path, grid: Grid, registration: Registration) -> None:
    path = registration_file(plan_file, grid.plan.study)
    if changes := differences(registration.entries[-1].protocol, grid):
        listed = "".join(f"  {change}\n" for change in changes)
        raise UserError(
            f"The plan differs from its registration, {path.name}:\n{listed}"
            "Undo the change; or make it in the plan's file and record it with "
            f"`rltrials amend {_typed(plan_file)} --why TEXT`; or try it with "
            "`--config exploratory=true`. An amendment retrains only what the change affects. To "
            "keep even those runs, because it changes no result, use `rltrials keep` instead."
            + (_UNUSED if any(it.setting.startswith("files.") for it in changes) else "")
        )


def bind_results(grid: Grid, registration: Registration | None) -> None:
    """Keep a copy with the results, so that no other plan of this name can take them over."""
    copy = grid.paths.registration
    if registration and not (copy.exists() and Registration.read(copy) == registration):
        registration.write(copy)


def check_results(grid: Grid, registration: Registration | None) -> None:
    copy = grid.paths.registration
    if not copy.exists():
        return
    bound, given = _history(Registration.read(copy)), _history(registration) if registration else []
    if given[: len(bound)] != bound:
        raise UserError(
            f"The results in {grid.paths.folder} belong to a registration that this plan lacks. "
            f"If it is a new study, give it another `study` name. If not, copy {copy} beside the "
            f"plan as {grid.plan.study}.registration.json."
        )


def _typed(path: Path) -> str:
    return shlex.quote(os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path))


def _history(registration: Registration) -> list[tuple[str, str]]:
    return [(entry.time_utc, entry.hash) for entry in registration.entries]


def _entry(plan_file: Path, grid: Grid) -> dict[str, Any]:
    path = registration_file(plan_file, grid.plan.study)
    frozen = protocol(grid) if path.exists() else to_register(grid)
    for name in (name for name, arm in grid.imported.items() if arm.is_awaited):
        frozen["arms"][name]["logs"]["sha256"] = None  # More of its runs may be on their way.
    # One that only the study's folder holds so far must not reach the file that is published.
    refuse_secrets(stored_settings(grid), [path])
    return {
        "time_utc": utc_now(),
        **git_state(plan_file.parent),
        "results_existed": _results_exist(grid),
        "hash": digest(frozen, length=64),
        "protocol": frozen,
    }


def _results_exist(grid: Grid) -> bool:
    """The ledger remembers the runs whose folders were deleted."""
    judged = {claim.arm for claim in grid.plan.hypotheses} or (() if grid.arms else grid.imported)
    # Old logs may be what a new arm is compared with, but logs that were awaited are results.
    if any(
        arm.exists and (arm.is_awaited or name in judged) for name, arm in grid.imported.items()
    ):
        return True
    attempted = any(attempt.gave_results for attempt in read_attempts(grid.paths))
    return attempted or grid.paths.has_results() or bool(other_results(grid))


def read_registration(path: Path) -> Registration:
    registration = Registration.read(path)
    if any(digest(entry.protocol, length=64) != entry.hash for entry in registration.entries):
        raise UserError(
            f"{path} was edited: its protocol does not match its hash. Restore it from git, and "
            "record changes with `rltrials amend`."
        )
    return registration
