"""Finds the studies in a folder."""

import os
from contextlib import suppress
from pathlib import Path

from rltrials.errors import UserError
from rltrials.storage.paths import RESULTS_FOLDERS, StudyPaths
from rltrials.storage.plans import ResultsFolders
from rltrials.study.outline import modified


def find_studies(source: Path) -> dict[str, Path]:
    """The study that `source` is, or else those in it and in its results. The newest is first."""
    if _is_study(source):
        return {source.name: source}
    folders = [folder for results in _results_folders(source) for folder in results.glob("*/")]
    found: dict[str, Path] = {}
    for folder in filter(_is_study, folders):
        found[str(folder) if folder.name in found else folder.name] = folder
    return dict(sorted(found.items(), key=lambda it: -modified(StudyPaths(it[1]).frozen_plans)))


def _is_study(folder: Path) -> bool:
    return os.path.exists(StudyPaths(folder).frozen_plans)  # noqa: PTH110 (it may be unreadable)


def _results_folders(folder: Path) -> list[Path]:
    """With any other `results` that a plan has had when it was run from there."""
    folders = [folder, folder / "results"]
    with suppress(UserError, OSError):
        folders += map(Path, ResultsFolders.read(folder / RESULTS_FOLDERS).folders)
    return list({it.resolve(): it for it in folders}.values())
