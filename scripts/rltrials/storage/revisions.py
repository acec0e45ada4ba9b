"""The record of what a study's arms have been, and of the names that their runs go by."""

from typing import Any

from pydantic import Field

from rltrials.storage.records import Fields, HashedRecord

CodeHashes = dict[str, dict[str, str]]
"""By a source's name and its fingerprint, the hash that the file had when it was first seen."""


class Revision(Fields):
    """One state of an arm, of a baseline, or of an arm's tuning."""

    essence: dict[str, Any]
    """What decides its runs: no metric, and fingerprints in place of the hashes of code."""
    identity: dict[str, Any]
    """What the names of its runs are hashed from. It may be that of an earlier revision."""
    metrics: str = ""
    """A hash of the metrics that it had when it took that identity."""
    kept_by: int | None = None
    """The number of the edit, from 1, by which it has an earlier revision's identity."""
    evaluated_since: int | None = None
    """The number of the last edit that kept its runs, but not their evaluations."""
    runs: list[str] = Field(default_factory=list)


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


class RevisionsRecord(HashedRecord):
    code: CodeHashes = Field(default_factory=dict)
    revisions: dict[str, list[Revision]] = Field(default_factory=dict)
    """By what they are of. The one that was last in use comes last."""
    edits: list[KeptEdit] = Field(default_factory=list)
