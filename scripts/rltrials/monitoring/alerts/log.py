"""A study's `alerts.jsonl`: the record of what was announced, and the queue of every channel."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from rltrials.plan.monitoring import Event
from rltrials.storage.jsonl_reader import JsonlReader
from rltrials.storage.paths import StudyPaths
from rltrials.storage.provenance import utc_now

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Alert:
    time_utc: str = field(default_factory=utc_now)
    event: Event
    text: str
    key: str
    """Names what happened, so that it is announced once, however often it is seen."""


class AlertLog:
    """Anyone may read it. Only the controller, which holds the study's lock, adds to it."""

    def __init__(self, study: StudyPaths) -> None:
        self._reader = JsonlReader(study.alerts, FORMAT)
        self._alerts: dict[str, Alert] = {}

    def read(self) -> list[Alert]:
        self._alerts |= {row["key"]: Alert(**row) for row in self._reader.read()}
        return list(self._alerts.values())

    def add(self, alerts: Iterable[Alert]) -> None:
        """Append those that are new. Of several with one key, the first counts."""
        self.read()
        new: dict[str, Alert] = {}
        for alert in alerts:
            if alert.key not in self._alerts:
                new.setdefault(alert.key, alert)
        if not new:
            return
        header = [] if self._reader.position else [{"format": FORMAT}]
        rows = [*header, *map(asdict, new.values())]
        with self._reader.path.open("ab") as file:
            file.truncate(self._reader.position)  # A kill or a full disk may have left half a line.
            file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
