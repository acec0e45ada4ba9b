"""The data files that a plan names for its user's code."""

import glob
from pathlib import Path

from rltrials.api.source_hashes import script_hashes
from rltrials.errors import UserError
from rltrials.plan.model import Plan


def data_identity(plan: Plan, folder: Path) -> dict[str, dict[str, str]]:
    """What they add to a hash or a protocol, which is nothing if the plan names none."""
    files = [file for pattern in plan.data_files for file in _files(pattern, folder)]
    return {"data_files": script_hashes(files, folder)} if files else {}


def _files(pattern: str, folder: Path) -> list[Path]:
    pattern = str(Path(pattern).expanduser())
    exact = [pattern] if (folder / pattern).exists() else []
    found = [
        folder / name / inner
        for name in exact or glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
        # As a shell does, this leaves out hidden files, which copies of a folder may lack.
        for inner in ["", *glob.glob("**", root_dir=folder / name, recursive=True)]  # noqa: PTH207
    ]
    if not (files := [path for path in found if path.is_file() and path.suffix != ".pyc"]):
        raise UserError(f"data_files: no file matches {pattern!r}. Paths start from {folder}.")
    return files
