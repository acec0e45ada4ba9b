"""The curve of one run, read from its logs while it trains and once it has ended."""

import time
from contextlib import suppress
from pathlib import Path

from rltrials.errors import UserError, listing
from rltrials.importers.curve import Curve, MissingKey
from rltrials.importers.finding import list_files
from rltrials.importers.reading import read_logs
from rltrials.importers.source import LogSource

ONE_RUN = {"arm": "", "seed": ""}


class RunLog:
    def __init__(
        self, source: LogSource, folder: Path, time_share: float = 0.02, resumed: bool = False
    ) -> None:
        """The source's paths start from `folder`. Polling takes at most `time_share` of a core.

        A run that can be `resumed` may have begun another log with each attempt.
        """
        self._resumed = resumed
        self._source, self._folder, self._time_share = source, folder, time_share
        self._curve = Curve.of(ONE_RUN, [], [], "")
        self._stamps: list[tuple[Path, int, int]] = []
        self._due = 0.0

    def read(self) -> tuple[Curve, list[str]]:
        """The whole curve and the warnings, once the run has ended.

        Raises `MissingKey`, which lists the keys that were logged, or another `UserError`.
        """
        return self._read(growing=False)

    def keys(self) -> list[str]:
        """All that the run has logged."""
        try:
            # Each reader lists its keys when it is asked for one that it lacks.
            read_logs(self._source.model_copy(update={"key": "\0"}), self._folder, ONE_RUN)
        except MissingKey as error:
            return error.logged
        return []

    def poll(self) -> Curve:
        """The points so far, which may be none. It may be called as often as one likes.

        Only whole lines and records count. While a file cannot be read, as in the middle of being
        rewritten, the last curve stands: `read` reports a fault that lasts.
        """
        began = time.monotonic()
        if began >= self._due:
            with suppress(UserError, FileNotFoundError):
                files = ((path, path.stat()) for path in list_files(self._source, self._folder))
                stamps = [(path, status.st_size, status.st_mtime_ns) for path, status in files]
                if stamps != self._stamps:
                    self._stamps = stamps
                    self._curve, _ = self._read(growing=True)
            self._due = began + (time.monotonic() - began) / self._time_share
        return self._curve

    def _read(self, growing: bool) -> tuple[Curve, list[str]]:
        curves, warnings = read_logs(self._source, self._folder, ONE_RUN, growing, self._resumed)
        if len(curves) > 1:
            tasks = listing([curve.names.get("task", "") for curve in curves])
            raise UserError(
                f"{curves[0].where[0]}: one run's log holds several tasks ({tasks}). "
                "Log each task under a key or in a file of its own."
            )
        return curves[0], warnings
