"""The table that leads from what decides a result to the folder that holds it."""

from typing import Any, Literal, Self

from pydantic import Field

from rltrials.storage.paths import RunKey, StudyPaths
from rltrials.storage.records import Fields, HashedRecord

Kind = Literal["runs", "baselines", "trials", "evaluation", "looks", "inputs"]


class Alias(Fields):
    """An identity, and the key that its results are stored under."""

    kind: Kind
    identity: dict[str, Any]
    key: str
    """The hash of the first identity that it stood for. A kept edit gives it to another."""
    basis: dict[str, Any] | None = None
    """If a migration gave it one, what the names of its runs are hashed from in place of `key`."""
    kept_by: int | None = None
    """The number of the edit, from 1, by which it has an earlier identity's key."""
    evaluated_since: int | None = None
    """The number of the last edit that kept its runs, but not their evaluations."""
    generation: str = ""
    """An upgrade of packages starts another, whose runs have other names."""
    runs: dict[str, str] = Field(default_factory=dict)
    """By folder, the generation of each. An evaluation has a hash of how each is scored."""


class KeptEdit(Fields):
    """An edit that a user has recorded as changing no result."""

    time_utc: str
    commit: str | None
    dirty: bool | None
    why: str
    arms: list[str]
    changed: list[str]
    """The files and settings, without their values, which may be secret."""
    evaluated_again: bool
    versions: dict[str, list[str]] = Field(default_factory=dict)
    """By package, those that count as one from now on."""


class AliasTable(HashedRecord):
    aliases: list[Alias] = Field(default_factory=list)
    """Those that were last in use come last."""
    owners: dict[str, RunKey] = Field(default_factory=dict)
    """By a run's folder, what its arm and its task were last called. No key has a seed."""
    likeness: dict[str, str] = Field(default_factory=dict)
    """By a trained run's folder, a hash of its settings that no edit of code or budget alters."""
    edits: list[KeptEdit] = Field(default_factory=list)
    generation: int = 0
    """How often an upgrade of packages has had the runs evaluated again."""
    inherited: list[str] = Field(default_factory=list)
    """For the migration: the folders that are older than this table."""
    inherited_code: dict[str, dict[str, str]] = Field(default_factory=dict)
    """For the migration: by a source's name and fingerprint, the hash that older records have."""

    @classmethod
    def of(cls, study: StudyPaths) -> Self:
        return cls.read(study.aliases) if study.aliases.exists() else cls()
