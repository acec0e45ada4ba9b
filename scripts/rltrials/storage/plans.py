"""The records of a plan: as it was registered, as its jobs read it, and as it was summarised."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field

from rltrials.storage.files import text_sha256
from rltrials.storage.paths import DUPLICATES, RunKey, StudyPaths, glob
from rltrials.storage.records import Fields, HashedRecord, Record


class Difference(Fields):
    """A setting, by its dotted key, before and after a change. None stands for absent."""

    setting: str
    before: Any
    after: Any

    def __str__(self) -> str:
        if self.after is None and isinstance(self.before, dict):
            return f"{self.setting}: removed"
        if self.before is None and isinstance(self.after, dict):
            return f"{self.setting}: added, as {self.after}"
        return f"{self.setting}: {self.before} -> {self.after}"


class RegistrationEntry(Fields):
    """When and where a protocol was recorded."""

    time_utc: str
    commit: str | None
    dirty: bool | None
    results_existed: bool
    hash: str


class DeviationSummary(RegistrationEntry):
    why: str
    differences: list[Difference]


class RegistrationSummary(RegistrationEntry):
    """A registration without its protocols, as stats.json holds it."""

    format: int = 1
    study: str
    question: str
    deviations: Sequence[DeviationSummary]


class Deviation(DeviationSummary):
    model_config = ConfigDict(extra="allow")

    protocol: dict[str, Any]


class Registration(RegistrationSummary, Record):
    model_config = ConfigDict(extra="allow")  # An amendment keeps what a user has added.

    format: int = 2
    protocol: dict[str, Any]
    deviations: list[Deviation]

    @property
    def entries(self) -> list["Registration | Deviation"]:
        """The last one holds the protocol in force."""
        return [self, *self.deviations]

    def summary(self) -> RegistrationSummary:
        return RegistrationSummary.model_validate(self.model_dump())


class OutlinedRun(Fields):
    key: RunKey
    snapshots: tuple[int, ...]
    reported_metric: str | None = None
    source: str | None = None
    """The run whose final policy it starts from."""


class CurveLabel(Fields):
    label: str
    note: str = ""
    metric: bool = False


class Outline(Fields):
    """What only a plan's code can tell, and a view of its progress needs."""

    runs: dict[str, OutlinedRun]
    """By name, with the tuning trials."""
    evaluation_key: str
    design_key: str
    protocol_key: str
    inputs: list[str] = Field(default_factory=list)
    importing: list[RunKey] = Field(default_factory=list)
    """Arms that between them name all the modules that the plan does."""
    replayed: list[str] = Field(default_factory=list)
    labels: dict[str, CurveLabel] = Field(default_factory=dict)
    """By the column of a training curve."""


class CodeRecord(HashedRecord):
    """One version of a project's code. Paths start from the folder that holds all of it."""

    files: dict[str, str]
    """The hashes of those that are frozen."""
    withheld: list[str] = Field(default_factory=list)
    """Those of them that the study's folder lacks, as git ignores them or they hold a secret."""
    in_place: dict[str, str]
    """The hashes of those that jobs read where they are, such as large data and libraries."""
    links: list[str]
    """What a job finds through a link: large data, Python environments and files of secrets."""


class FrozenCode(Fields):
    key: str
    plan_folder: str
    homes: list[str]
    """The folders of the plan and of its scripts."""
    folders: list[str] = Field(default_factory=list)
    """Those that the code names. It may write to one in which no file counts."""
    import_roots: list[str]
    selections: dict[str, dict[str, str]]
    """What counts for each environment and learner, so that no job has to look."""
    foreign: dict[str, list[str]] = Field(default_factory=dict)
    """By the same keys, the files that count only for the others."""


class FrozenPlan(Record):
    plan_file: str
    plan_nearby: str
    """The plan's file, relative to the study's folder."""
    plan: dict[str, Any]
    registration: Registration | None
    command: list[str]
    code: FrozenCode | None = None
    outline: Outline | None = None
    """As of the last workflow that ran it. It is no part of the file's name."""

    def find_plan(self, own_file: Path) -> Path:
        """It may have been moved along with the results, and a user's code lies beside it."""
        nearby = (own_file.resolve().parents[1] / self.plan_nearby).resolve()
        return nearby if nearby.exists() else Path(self.plan_file)


class ProtocolRecord(HashedRecord):
    format: int = 3
    protocol: dict[str, Any]
    runs: list[str]
    owners: dict[str, RunKey] = Field(default_factory=dict)
    """By folder, what this protocol calls the arm and the task of any run, scored or not."""
    files: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of both tables and of all that they rest on, by path in the study's folder."""
    basis: str | None = None
    """A hash of the protocol and of both tables, which the stats.json of these holds too."""

    @property
    def attempts(self) -> list[str]:
        return [name for name in self.files if name.startswith("attempts/")]


def file_hashes(study: StudyPaths, files: Iterable[Path]) -> dict[str, str]:
    return {study.relative(file): text_sha256(file) for file in files}


def changed_files(study: StudyPaths, record: ProtocolRecord) -> Iterator[tuple[Path, str]]:
    """Each file that departs from the record, and the rest of a sentence that says how."""
    for name, digest in record.files.items():
        if not (path := study.folder / name).is_file():
            yield path, "is missing"
        elif text_sha256(path) != digest:
            yield path, "was changed after the summaries were made"
    for run in record.runs:
        merged = study.run(DUPLICATES + run)
        for paths, job in ((study.run(run), "train"), (merged, "train"), (merged, "evaluate")):
            for path in glob(paths.attempt(job, "*")):
                if study.relative(path) not in record.files:
                    work = "a training" if job == "train" else "an evaluation"
                    yield path, f"records {work} that the summaries do not know of"


class FolderFormat(Record):
    """That of a study's folder as a whole."""

    format: int = 3
    migrated: bool = False
    """Whether it was of an earlier one."""

    @classmethod
    def of(cls, study: StudyPaths) -> Self | None:
        return cls.read(study.format) if study.format.exists() else None


class OtherResults(Fields):
    """Runs of a study that were also made in another folder."""

    folder: str
    """Its last two parts."""
    runs: int
    started_utc: str
    """When the first of them began."""


class OtherResultsRecord(Record):
    found: list[OtherResults] = Field(default_factory=list)


class ResultsFolders(Record):
    """Every `results` that a workflow has used in one working folder."""

    folders: list[str] = Field(default_factory=list)
