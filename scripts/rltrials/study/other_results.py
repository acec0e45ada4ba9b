"""Results of a study that lie in another folder: under another name, or another `results`."""

from collections.abc import Iterator
from pathlib import Path

from rltrials.errors import UserError, warn_once
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.paths import DUPLICATES, RESULTS_FOLDERS, StudyPaths
from rltrials.storage.plans import OtherResults, OtherResultsRecord, ResultsFolders
from rltrials.study.grid import Grid


def remember_folder(grid: Grid) -> None:
    """So that a command without this overlay still finds these results."""
    known, folder = _results_folders(), str(grid.paths.folder.parent.resolve())
    if folder not in known:
        ResultsFolders(folders=[*known, folder]).write(RESULTS_FOLDERS)


def other_results(grid: Grid) -> list[OtherResults]:
    """Those that can be seen now, and those that the study's folder has on record."""
    found = {entry.folder: entry for entry in recorded_results(grid.paths)}
    own = set(map(_which, read_attempts(grid.paths)))
    hashes = {_hash(run.name) for run in grid.runs.values() if run.arm.trained}
    settings = {grid.naming.likeness(arm) for arm in grid.trained_arms()}

    def is_alike(attempt: Attempt) -> bool:
        """A pilot on other seeds is not, and nor is a baseline, which any study may share."""
        same = attempt.settings in settings and attempt.seed in grid.plan.seeds
        return attempt.run.startswith("runs/") and (same or _hash(attempt.run) in hashes)

    for folder in _other_studies(grid.paths.folder, grid.plan.study):
        try:
            attempts = read_attempts(StudyPaths(folder))
        except (UserError, OSError) as error:
            warn_once(f"The results in {folder} could not be compared with this study's. {error}")
            continue
        attempts = [
            attempt
            for attempt in attempts
            if attempt.gave_results and (folder.name == grid.plan.study or is_alike(attempt))
            if _which(attempt) not in own  # A copy of this folder holds no others.
        ]
        if attempts:
            name, first = "/".join(folder.parts[-2:]), attempts[0].started_utc
            runs = len({attempt.run for attempt in attempts})
            if before := found.get(name):
                first, runs = min(first, before.started_utc), max(runs, before.runs)
            found[name] = OtherResults(folder=name, runs=runs, started_utc=first)
    return list(found.values())


def record_other_results(grid: Grid) -> None:
    """Keep them with the study, which may travel without its neighbours."""
    if (found := other_results(grid)) != recorded_results(grid.paths):
        OtherResultsRecord(found=found).write(grid.paths.other_results)


def recorded_results(study: StudyPaths) -> list[OtherResults]:
    file = study.other_results
    return OtherResultsRecord.read(file).found if file.exists() else []


def _results_folders() -> list[str]:
    return ResultsFolders.read(RESULTS_FOLDERS).folders if RESULTS_FOLDERS.exists() else []


def _other_studies(own: Path, name: str) -> Iterator[Path]:
    # The record of earlier folders goes with `.snakemake/`, which people delete freely.
    nearby = [attempts.parents[1] for attempts in sorted(Path().glob(f"*/{name}/attempts"))]
    known = (own.parent, *nearby, *map(Path, _results_folders()))
    for results in dict.fromkeys(folder.resolve() for folder in known):
        folders = sorted(attempts.parent for attempts in results.glob("*/attempts"))
        yield from (folder for folder in folders if folder.resolve() != own.resolve())


def _which(attempt: Attempt) -> tuple[str, float]:
    return attempt.run.removeprefix(DUPLICATES), attempt.started


def _hash(run: str) -> str:
    """Of its settings, code and seed, but not of the name of its arm."""
    return run.rpartition("-")[2]
