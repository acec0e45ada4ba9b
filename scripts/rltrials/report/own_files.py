"""Keeps a study from changing a user's files, which a manifest tells from our own summaries.

Unlike an export, a summary cannot stay as it was edited, since others are made from it.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from os.path import lexists
from pathlib import Path

from rltrials.errors import UserError, abridged, warn, warn_once
from rltrials.migration.summaries import unlisted_summaries
from rltrials.report.figures.catalog import study_figures
from rltrials.report.ledger import write_ledger
from rltrials.storage.files import file_sha256, text_sha256
from rltrials.storage.locks import in_turn
from rltrials.storage.manifest import MANIFEST, RUN, Manifest, remove_exported
from rltrials.storage.paths import SummaryPaths
from rltrials.storage.presentation import Presentation
from rltrials.study.study import Study

UNKNOWN = ""
"""In place of a hash: the name is ours, but what the file holds may not be."""


class OwnSummaries:
    def __init__(self, paths: SummaryPaths, owner: str, lock_file: Path | None = None) -> None:
        """`owner` is the command that writes them. Jobs that write at once share a `lock_file`."""
        self.paths, self._owner, self._lock_file = paths, owner, lock_file

    def listed(self) -> dict[Path, str]:
        manifest, folder = Manifest.of(self.paths.folder), self.paths.folder
        if manifest.owner:
            manifest.require_owner(self._owner, str(folder), "folder")
        inside = (name for name in map(Path, manifest.files) if ".." not in name.parts)
        return {folder / n: manifest.files[n.as_posix()] for n in inside if not n.is_absolute()}

    def edited(self) -> list[Path]:
        listed = self.listed().items()
        return [path for path, digest in listed if digest and _differs(path, digest)]

    def strangers(self, wanted: Iterable[Path]) -> list[Path]:
        """What lies at one of these paths, and was not put there by us."""
        present = list(filter(lexists, wanted))  # First, as a job lists a file before it writes it.
        listed = self.listed()
        ours = {*listed, *unlisted_summaries(self.paths, listed, present)}
        return [path for path in present if path not in ours]

    def adopt(self, wanted: Iterable[Path]) -> None:
        """List the summaries that were written without a manifest."""
        unlisted = unlisted_summaries(self.paths, self.listed(), list(wanted))
        with self._changing() as files:
            files |= {path: UNKNOWN for path in unlisted if path not in files}

    @contextmanager
    def writing(self, *paths: Path) -> Iterator[None]:
        self.save_edits(*paths)
        with self._changing() as files:
            files |= {path: UNKNOWN for path in paths if path not in files}
        try:
            yield
        finally:
            with self._changing() as files:
                for path in paths:
                    files.pop(path, None)
                files |= {path: file_sha256(path) for path in paths if path.is_file()}

    def remove(self, *paths: Path) -> None:
        self.save_edits(*paths)
        with self._changing() as files:
            for path in paths:
                path.unlink(missing_ok=True)
                files.pop(path, None)

    def clear(self) -> None:
        """Take away all that could pass for a part of the next summaries."""
        paths = self.paths
        for warning in (*remove_exported(paths.paper), *remove_exported(paths.cards)):
            warn(warning)
        self.remove(*self.listed().keys() - set(paths.ledgers))

    def save_edits(self, *paths: Path) -> None:
        """Set aside each that is not as we wrote it, before it is replaced or deleted."""
        with self._changing() as files:
            for path in (it for it in paths if _differs(it, files.get(it, UNKNOWN))):
                first = self.paths.set_aside / path.relative_to(self.paths.folder)
                places = (first.with_stem(f"{first.stem}-{number}") for number in count(1))
                first.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, next(place for place in places if not lexists(place)))
                warn_once(
                    "Summaries that were edited, or that no manifest lists, are made "
                    f"again. The old files are now in {self.paths.set_aside}."
                )

    @contextmanager
    def _changing(self) -> Iterator[dict[Path, str]]:
        with in_turn(self._lock_file) if self._lock_file else nullcontext():
            files = dict(before := self.listed())
            yield files
            if files != before:
                folder = self.paths.folder
                names = {path.relative_to(folder).as_posix(): files[path] for path in sorted(files)}
                Manifest(owner=self._owner, files=names).write(folder / MANIFEST)


def refuse(strangers: list[Path], otherwise: str) -> None:
    """`otherwise` says how to write elsewhere."""
    if strangers:
        raise UserError(
            "rltrials would have to replace files that it did not write: "
            f"{abridged(list(map(str, strangers)), separator=', ')}. Move them, or {otherwise}."
        )


def _differs(path: Path, digest: str) -> bool:
    if not path.is_file():
        return lexists(path)
    return digest != file_sha256(path) and digest != text_sha256(path)


def own_summaries(study: Study, exploratory: bool | None = None) -> OwnSummaries:
    paths = study.summaries if exploratory is None else study.paths.summaries(exploratory)
    return OwnSummaries(paths, RUN, study.paths.manifest_lock)


def clips(study: Study) -> list[Path]:
    return [study.summaries.clip(run.arm.name) for run in study.grid.replayed()]


def summary_files(study: Study) -> list[Path]:
    """All that this protocol's jobs write, but the ledger."""
    files = study.summaries
    tables = [study.protocol_file, files.scores, files.episodes, files.stats, files.presentation]
    return [*tables, files.report, *files.figure_files(study_figures(study.grid)), *clips(study)]


def require_room(study: Study) -> None:
    """Snakemake would take a user's file for a finished output, or delete it."""
    strangers = own_summaries(study).strangers(summary_files(study))
    if not study.paths.has_begun():  # From then on these are ours. All other names hold a hash.
        files, paths = study.summaries, study.paths
        jobs = ["scores", "stats", "ledger", "report", "paper", "cards"]
        jobs += [f"figure/{name}" for name in study_figures(study.grid)]
        ledgers = [path for it in (files, paths.summaries()) for path in it.ledgers]
        others = [*ledgers, *map(files.log, jobs), paths.alerts, files.superseded]
        strangers += filter(lexists, dict.fromkeys(others))
    refuse(strangers, "give the plan another `study` or `results`")


def remove_outdated_summaries(study: Study) -> None:
    """Those of another protocol must not pass for this one's, even if it never finishes."""
    own = own_summaries(study)
    own.adopt(summary_files(study))
    if not study.protocol_file.exists():
        own.clear()


def is_drawn_as(study: Study, presentation: Presentation) -> bool:
    with suppress(UserError, OSError):
        return Presentation.read(study.summaries.presentation) == presentation
    return False


def store_presentation(study: Study, presentation: Presentation) -> None:
    """What was drawn otherwise goes first, so that no kill leaves it to pass for current."""
    if not is_drawn_as(study, presentation):
        own, files = own_summaries(study), study.summaries
        own.remove(*(it for it in own.listed() if it == files.report or it.parent == files.figures))
        with own.writing(files.presentation):
            presentation.write(files.presentation)


def update_ledger(study: Study, exploratory: bool = False) -> None:
    own = own_summaries(study, exploratory)
    with own.writing(*own.paths.ledgers):
        write_ledger(study.paths, exploratory, study.grid.owners if exploratory else None)
