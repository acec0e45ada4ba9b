"""Sends alerts through Apprise. A channel's URL is a secret: only its variable is ever named."""

import logging
import os
import time
from collections.abc import Iterator
from typing import Any

from rltrials.errors import UserError, require_extra
from rltrials.study.study import Study
from rltrials.watch.alerts.log import AlertCursor, AlertLog, summary

LINES_PER_EVENT = 8


def connect(variable: str) -> Any:
    """An `Apprise` for the URL in an environment variable. Nothing is sent."""
    require_extra("apprise", "alerts.channels")
    url = os.environ.get(variable, "").strip()
    if not url:
        raise UserError(
            f"alerts.channels: the environment variable {variable} is not set. Export it with an "
            "Apprise URL as its value, or take it out of the plan."
        )
    import apprise

    logging.getLogger("apprise").propagate = False  # Its messages quote URLs.
    service = apprise.Apprise()
    try:
        understood = service.add(url)
    except Exception:  # noqa: BLE001 (so may its exceptions)
        understood = False
    if not understood or len(service) != 1:
        raise UserError(
            f"alerts.channels: Apprise cannot read {variable} as one URL of a service that works "
            "on this machine. Give each channel a variable of its own, and see the fault with "
            f'`apprise -vv --dry-run "${variable}"`.'
        )
    return service


def create_cursor(study: Study, variable: str) -> None:
    """Spare a new channel the alerts of earlier workflows."""
    if not (path := study.paths.sink("channel", variable, "json")).exists():
        past = [alert.key for alert in AlertLog(study.paths).read()]
        AlertCursor(sent=past, times={}).write(path)


class Channel:
    def __init__(self, study: Study, variable: str) -> None:
        self._study, self._variable = study, variable
        self._service = connect(variable)
        self._log = AlertLog(study.paths)
        self._cursor_file = study.paths.sink("channel", variable, "json")
        self._cursor = AlertCursor.read(self._cursor_file)

    def sync(self, final: bool) -> Iterator[str]:
        """Send all that is due as one message. Yields what went wrong."""
        now, settings = time.time(), self._study.plan.alerts
        if not (groups := self._cursor.due(self._log.read(), settings, now, final)):
            return
        events = [group[0].event for group in groups]
        try:
            delivered = self._service.notify(
                title=f"rltrials {self._study.plan.study}: {', '.join(events)}",
                body="\n".join(summary(group, LINES_PER_EVENT) for group in groups),
                body_format="text",
                notify_type="failure" if "crash" in events else "info",
            )
        except Exception:  # noqa: BLE001 (it may quote the URL)
            delivered = False
        if delivered:
            self._cursor.mark_sent(groups, now)
            self._cursor.write(self._cursor_file)
        else:
            yield f'It took no message. See why with `apprise -vv -b test "${self._variable}"`.'
