"""The files that a study's summaries rest on, and whether they still are as they were."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from rltrials.storage.files import text_sha256
from rltrials.storage.paths import StudyPaths, glob
from rltrials.storage.plans import ProtocolRecord


def file_hashes(study: StudyPaths, files: Iterable[Path]) -> dict[str, str]:
    return {study.relative(file): text_sha256(file) for file in files}


def changed_files(study: StudyPaths, record: ProtocolRecord) -> Iterator[tuple[Path, str]]:
    """Each file that departs from the record, and the rest of a sentence that says how."""
    for name, digest in record.files.items():
        if not (path := study.folder / name).is_file():
            yield path, "is missing"
        elif text_sha256(path) != digest:
            yield path, "was changed after the summaries were made"
    for run in record.runs if record.files else ():
        for path in glob(study.run(run).attempt("train", "*")):
            if study.relative(path) not in record.files:
                yield path, "records a training that the summaries do not know of"
