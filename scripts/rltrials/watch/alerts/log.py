"""A study's `alerts.jsonl`: the record of what was announced, and the queue of every channel."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field

from rltrials.plan.monitoring import Alerts
from rltrials.provenance.machine import utc_now
from rltrials.storage.paths import StudyPaths
from rltrials.storage.records import Record
from rltrials.watch.jsonl_reader import JsonlReader

FORMAT = 1
URGENT = ("crash", "stall", "finished")


@dataclass(frozen=True, kw_only=True)
class Alert:
    time_utc: str = field(default_factory=utc_now)
    event: str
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


class AlertCursor(Record):
    """What a channel or the terminal has been sent. A cooldown delays an alert, and drops none."""

    sent: list[str]
    """The alerts' keys."""
    times: dict[str, float]
    """When each kind of event was last sent."""

    def due(
        self, alerts: Iterable[Alert], settings: Alerts, now: float, final: bool
    ) -> list[list[Alert]]:
        """A list for each kind of event, the most urgent first. At the end, nothing waits."""
        sent = set(self.sent)
        unsent = [alert for alert in alerts if alert.key not in sent]
        cooled = now - settings.cooldown_seconds
        groups = [
            [alert for alert in unsent if alert.event == event]
            for event in sorted(settings.events, key=lambda event: event not in URGENT)
            if final or event in URGENT or self.times.get(event, cooled) <= cooled
        ]
        return [group for group in groups if group]

    def mark_sent(self, groups: Iterable[Sequence[Alert]], now: float) -> None:
        for group in groups:
            self.sent += [alert.key for alert in group]
            self.times[group[0].event] = now


def summary(group: Sequence[Alert], limit: int) -> str:
    """The newest alerts of one kind, a line for each, and a count of the rest."""
    text = "\n".join(alert.text for alert in group[-limit:])
    rest = len(group) - limit
    return f"{text} ({rest} more of this kind in alerts.jsonl)" if rest > 0 else text
