"""The controller's side of alerts and tracking. Once jobs run, nothing here can fail a study.

A thread finds alerts, logs them and prints them. Each tracker and channel has a process of its
own, so that one that hangs or dies holds up no other.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from rltrials.errors import UserError, explain, require_extra, warn
from rltrials.study.study import Study
from rltrials.watch.alerts.channels import connect, create_cursor
from rltrials.watch.alerts.detector import AlertDetector, final_alert
from rltrials.watch.alerts.log import Alert, AlertCursor, AlertLog, summary

POLL_SECONDS = 10
TERMINAL_EVENTS = ("crash", "stall")
FLUSH_SECONDS = {"channel": 15, "tracker": 60}


class Monitor:
    def __init__(self, study: Study, computing: bool) -> None:
        """Refuses a tracker or a channel that cannot work, and starts nothing."""
        self._study, self._computing = study, computing
        self._log = AlertLog(study.paths)
        self._terminal = AlertCursor(sent=[], times={})
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._sinks: list[_SinkProcess] = []
        self._warned = False
        self._enabled: list[tuple[str, str]] = []
        plan = study.plan
        for kind, names in ("tracker", plan.tracking.trackers()), ("channel", plan.alerts.channels):
            for name in names:
                try:
                    if kind == "channel":
                        connect(name)
                    else:
                        require_extra(name, f"tracking.{name}")
                    self._enabled.append((kind, name))
                except UserError as error:
                    if computing:
                        raise
                    # A figure can be redrawn anywhere.
                    print(f"Note: going on without the {kind} {name}. {error}", file=sys.stderr)

    def start(self, frozen_plan: Path) -> None:
        # Jobs inherit this environment, and need no secret of a channel. Nor does another channel.
        urls = {name: os.environ.pop(name) for kind, name in self._enabled if kind == "channel"}
        self._detector = AlertDetector(self._study)
        with self._ignoring_errors():
            self._terminal.sent += [alert.key for alert in self._log.read()]
        for kind, name in self._enabled:
            with self._ignoring_errors():
                if kind == "channel":
                    create_cursor(self._study, name)
                secret = {name: urls[name]} if kind == "channel" else {}
                self._sinks.append(_SinkProcess(self._study, frozen_plan, kind, name, secret))
        self._thread.start()

    def end(self, succeeded: bool) -> None:
        """Log the last alerts, and give the sinks a bounded time to send what is left."""
        self._ended.set()
        self._thread.join()
        self._log_and_print(final=True)
        with self._ignoring_errors():  # The controller tells the terminal itself.
            self._log.add(final_alert(self._study, succeeded, self._computing))
        began = time.monotonic()
        for sink in self._sinks:
            sink.request_stop()
        for sink in self._sinks:
            sink.wait(since=began)

    def _poll(self) -> None:
        """It reads every run's records, so a large study is polled less often."""
        cost = 0.0
        while not self._ended.wait(max(POLL_SECONDS, 50 * cost)):
            cpu = time.thread_time()
            self._log_and_print(final=False)
            cost = time.thread_time() - cpu
            self._sinks = [sink for sink in self._sinks if sink.is_alive()]

    def _log_and_print(self, final: bool) -> None:
        found: list[Alert] = []
        with self._ignoring_errors():  # What was found before a damaged file still counts.
            found += self._detector.detect()
        with self._ignoring_errors():
            self._log.add(found)
            now = time.time()
            settings = self._study.plan.alerts
            if "events" not in settings.model_fields_set:
                # At the end, the controller lists what has failed.
                settings = settings.model_copy(update={"events": () if final else TERMINAL_EVENTS})
            groups = self._terminal.due(self._log.read(), settings, now, final)
            self._terminal.mark_sent(groups, now)
            for group in groups:
                print(f"Alert: {summary(group, limit=1)}", file=sys.stderr)

    @contextmanager
    def _ignoring_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 (the study matters more than its alerts)
            if not self._warned:
                self._warned = True
                warn(f"alerts or tracking may be incomplete. {explain(error)}")


class _SinkProcess:
    def __init__(
        self, study: Study, frozen_plan: Path, kind: str, name: str, secret: Mapping[str, str]
    ) -> None:
        self._kind, self._name = kind, f"the {kind} {name}"
        who = "`rltrials track PLAN`" if kind == "tracker" else "The next workflow"
        self._remedy = f"{who} sends what it missed."
        self._log = study.paths.sink(kind, name, "log")
        self._log.parent.mkdir(parents=True, exist_ok=True)
        # -P keeps a user's `random.py` from standing in for Python's own.
        module = [sys.executable, "-P", "-m", "rltrials.watch.sink_process"]
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [*module, frozen_plan, kind, name],
                stdin=subprocess.PIPE,
                stdout=2,
                stderr=log,
                bufsize=0,
                env={**os.environ, **secret},
                start_new_session=True,  # After a Ctrl-C it still has alerts to send.
            )

    def is_alive(self) -> bool:
        if code := self._process.poll():
            warn(f"{self._name} died (exit {code}); see {self._log}. {self._remedy}")
        return code is None

    def request_stop(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(b".")

    def wait(self, since: float) -> None:
        limit = FLUSH_SECONDS[self._kind]
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(since + limit - time.monotonic(), 0))
        if self.is_alive():
            self._process.kill()
            self._process.wait()
            warn(f"{self._name} did not finish within {limit} s. {self._remedy}")
