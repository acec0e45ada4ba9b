"""Cool-downs: which alerts one listener is due. An alert that must wait is never dropped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rltrials.monitoring.alerts.log import Alert
from rltrials.plan.monitoring import Alerts

URGENT = ("crash", "finished")


@dataclass
class Outbox:
    settings: Alerts
    sent: list[str]
    """The keys of the alerts that the listener has had."""
    times: dict[str, float] = field(default_factory=dict)
    """When it last heard of each kind of event."""

    def due(self, alerts: Iterable[Alert], now: float, final: bool) -> list[list[Alert]]:
        """A list for each kind of event, the gravest first. At the end, nothing waits."""
        sent = set(self.sent)
        unsent = [alert for alert in alerts if alert.key not in sent]
        cooled = now - self.settings.cooldown_seconds
        groups = [
            [alert for alert in unsent if alert.event == event]
            for event in sorted(self.settings.events, key=lambda event: event not in URGENT)
            if final or event in URGENT or self.times.get(event, cooled) <= cooled
        ]
        return [group for group in groups if group]

    def mark(self, groups: Iterable[Sequence[Alert]], now: float) -> None:
        for group in groups:
            self.sent += [alert.key for alert in group]
            self.times[group[0].event] = now


def summary(group: Sequence[Alert], limit: int) -> str:
    """The newest alerts of one kind, a line for each, and a count of the rest."""
    text = "\n".join(alert.text for alert in group[-limit:])
    rest = len(group) - limit
    return f"{text} ({rest} more of this kind in alerts.jsonl)" if rest > 0 else text
