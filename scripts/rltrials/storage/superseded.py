"""What is kept of a stats.json once its decision rule has been corrected."""

from collections.abc import Iterator
from typing import Any

from rltrials.storage.records import Fields, Record
from rltrials.storage.stats import Stats
from rltrials.words import named


class PastVerdict(Fields):
    id: str | None
    a: str
    b: str
    verdict: str


class Superseded(Record):
    """What a stats.json held whose decision rule has been corrected since."""

    protocol: dict[str, Any]
    comparisons: list[PastVerdict]
    arms: dict[str, dict[str, Any]]
    """The entries of each arm that the correction leaves as they are, if no run failed."""
    stats_sha256: str | None
    """That file's hash of its content, if it had one."""

    def corrections(self, stats: Stats) -> Iterator[str]:
        before = {it.id or (it.a, it.b): it.verdict for it in self.comparisons}
        for entry in stats.comparisons:
            if (old := before.get(entry.id or (entry.a, entry.b), entry.verdict)) != entry.verdict:
                name = entry.id or f"{named(entry.a)} against {named(entry.b)}"
                yield (
                    f"An earlier version of rltrials gave {name} the verdict {_spelt(old)}. "
                    f"Its decision rule has been corrected, and now gives {_spelt(entry.verdict)}."
                )


def _spelt(verdict: str) -> str:
    return verdict.replace("non_", "non-").replace("_", " ")
