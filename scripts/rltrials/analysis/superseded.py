"""The verdicts of an earlier decision rule, so that the report can say which were corrected."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import Field

from rltrials.errors import UserError
from rltrials.plan.decision_rule import ANALYSIS_VERSION
from rltrials.storage.paths import SummaryPaths
from rltrials.storage.plans import ProtocolRecord
from rltrials.storage.records import Fields, Record
from rltrials.storage.stats import Stats
from rltrials.study.protocol import compare_protocols
from rltrials.study.study import Study


class _Verdict(Fields):
    id: str | None
    a: str
    b: str
    verdict: str


class Verdicts(Record):
    """What the stats.json of every release has."""

    format: int = 2
    analysis: dict[str, Any] = Field(default_factory=dict)
    comparisons: list[_Verdict]

    @property
    def rule(self) -> int:
        return self.analysis.get("version", 1)

    def corrections(self, stats: Stats) -> Iterator[str]:
        before = {it.id or (it.a, it.b): it.verdict for it in self.comparisons}
        for entry in stats.comparisons:
            if (old := before.get(entry.id or (entry.a, entry.b), entry.verdict)) != entry.verdict:
                yield (
                    (
                        f"An earlier version of rltrials gave {entry.name} the verdict {old}. Its "
                        f"decision rule has been corrected, and now gives {entry.verdict}."
                    )
                    .replace("non_inferior", "non-inferior")
                    .replace("too_few_seeds", "too few seeds")
                )


class Superseded(Verdicts):
    protocol: dict[str, Any]


def keep_superseded(study: Study) -> None:
    """Before the summaries are made again. Damaged ones have nothing to correct."""
    files = study.summaries
    if study.protocol_file.exists() or not files.stats.exists():
        return
    for file in files.protocols():
        with suppress(UserError):
            if (stored := Verdicts.read(files.stats)).rule < ANALYSIS_VERSION:
                protocol = ProtocolRecord.read(file).protocol
                Superseded(**dict(stored), protocol=protocol).write(files.superseded)


def superseded(
    files: SummaryPaths, protocol: dict[str, Any], chosen: dict[str, Any]
) -> Verdicts | None:
    """Those of this protocol. After an amendment, a verdict may differ for that reason."""
    if not files.superseded.exists():
        return None
    stored = Superseded.read(files.superseded)
    if compare_protocols(stored.protocol, protocol, chosen):
        return None
    return Verdicts(analysis=stored.analysis, comparisons=stored.comparisons)
