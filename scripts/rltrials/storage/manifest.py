"""Writing into folders that may hold others' files. A manifest says which are ours."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Self

from rltrials.errors import UserError
from rltrials.storage.files import atomic, file_sha256, folder_hashes
from rltrials.storage.paths import StudyPaths
from rltrials.storage.records import Record

MANIFEST = "rltrials-manifest.json"
RUN, ANALYZE = "`rltrials run`", "`rltrials analyze`"
"""The owners of folders of summaries. That of an export is a study or a run."""


class Manifest(Record):
    owner: str | None = None
    """The study, the run or the command whose files a folder holds."""
    protocol: str | None = None
    """The study's `protocol_key` when they were written, or None if edited ones lag behind."""
    files: dict[str, str]
    """Their hashes as they were written."""

    @classmethod
    def of(cls, folder: Path) -> Self:
        return cls.read(folder / MANIFEST) if (folder / MANIFEST).exists() else cls(files={})

    def require_owner(self, owner: str, place: str, kind: str) -> None:
        """Refuse a place that holds something, unless it is an earlier export of `owner`."""
        if self.owner != owner:
            held = f"the export of {self.owner}" if self.owner else None
            raise UserError(
                f"{place} holds {held or 'files that rltrials did not export'}. "
                f"Name a new or empty {kind}."
            )


def require_outside_studies(out: Path) -> None:
    """Refuse a place where a study keeps its summaries or exports."""
    place = out.resolve()
    for study in map(StudyPaths, (place, *place.parents)):
        files = study.summaries()
        within = (files.figures, files.paper, files.cards, study.summaries(True).folder)
        if (place == study.folder or any(map(place.is_relative_to, within))) and study.has_begun():
            raise UserError(
                f"{out} is where the study in {study.folder} keeps its results. "
                "Name another folder."
            )


def sync_folder(source: Path, target: Path, owner: str, protocol: str) -> list[str]:
    """Bring `target` up to date with `source`, and return a warning for each file that is not.

    Only a file that is still as an earlier call wrote it is ever replaced or removed.
    """
    written, wanted = _of_export(target).files, folder_hashes(source)
    own, warnings = {}, []
    for name in sorted(written.keys() | wanted.keys()):
        path, before, new = target / name, written.get(name), wanted.get(name)
        present = _state(target, name)
        if present in (None, before, new):
            if new is None:
                _remove(path, target)
                continue
            if present != new:
                with atomic(path) as scratch:
                    shutil.copyfile(source / name, scratch)
            own[name] = new
        elif new is None:
            warnings.append(f"{path} is no longer exported, but was edited, so it stays.")
        else:
            own |= {name: before} if before else {}
            if before != new:
                cause = "was edited" if before else "was not written by rltrials"
                warnings.append(
                    f"{path} {cause}, so it stays as it is and is OUT OF DATE. "
                    "Rename or delete it to get the current one."
                )
    Manifest(owner=owner, protocol=None if warnings else protocol, files=own).write(
        target / MANIFEST
    )
    return warnings


def remove_exported(target: Path) -> list[str]:
    """Remove what `sync_folder` wrote, and return a warning for each file that was edited since."""
    manifest, edited = _of_export(target), {}
    for name, before in manifest.files.items():
        if _state(target, name) in (None, before):
            _remove(target / name, target)
        else:
            edited[name] = before
    if edited:
        manifest.model_copy(update={"files": edited}).write(target / MANIFEST)
    elif manifest.owner:
        _remove(target / MANIFEST, target.parent)
    return [f"{target / name} was edited, so it stays, and is OUT OF DATE." for name in edited]


def _of_export(target: Path) -> Manifest:
    if (manifest := Manifest.of(target)).owner in (RUN, ANALYZE):
        raise UserError(f"{target} holds other results of {manifest.owner}. Move that folder.")
    return manifest


def _state(target: Path, name: str) -> str | None:
    """A file's hash, None if its place is free, and "" for a link or whatever else is no file."""
    path = target.resolve() / name
    if Path(name).is_absolute() or path.resolve() != path or path.is_dir():
        return ""
    return file_sha256(path) if path.exists() else None


def _remove(path: Path, target: Path) -> None:
    path.unlink(missing_ok=True)
    if path.parent != target:
        with suppress(OSError):  # It still holds something.
            path.parent.rmdir()
