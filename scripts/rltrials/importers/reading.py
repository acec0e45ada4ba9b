"""Read the logs of a source, with each run once, and follow one run's log while it trains."""

import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rltrials.errors import UserError, abridged
from rltrials.importers.curve import Curve, MissingKey, MissingNames
from rltrials.importers.files import readable
from rltrials.importers.finding import Log, find_logs, list_files
from rltrials.importers.source import LogSource
from rltrials.importers.steps import without_gaps
from rltrials.importers.tables.ambiguity import check_no_totals
from rltrials.importers.tables.selection import refuse_table_options, select_runs

MAX_WARNINGS = 20
ONE_ARM, ONE_RUN = {"arm": ""}, {"arm": "", "seed": ""}


class Runs(NamedTuple):
    curves: list[Curve]
    """One for each arm, seed and task. None is empty."""
    warnings: list[str]


def read_logs(
    source: LogSource,
    folder: Path = Path(),
    names: Mapping[str, str] | None = None,
    growing: bool = False,
    resumed: bool = False,
) -> Runs:
    """The runs in a source. `names` holds the arm, seed or task that all of them have, if any.

    If runs were `resumed`, a log that gets further replaces the others from its first step on.
    """
    warnings: list[str] = []
    logs = find_logs(source, folder, warnings, names, growing, resumed)
    return read_found(logs, source, warnings, resumed)


def read_found(
    logs: list[Log], source: LogSource, warnings: list[str], resumed: bool = False
) -> Runs:
    """The runs in these logs, whose readers add to the `warnings`."""
    owners: dict[Hashable, list[Log]] = defaultdict(list)
    for log in logs:
        owners[log.owner].append(log)
    curves: dict[tuple[str, str, str], Curve] = {}
    unused: list[str] = []
    found = [c for own in owners.values() for c in _read_owner(own, source, unused)]
    if source.where:
        found = select_runs(found, source)
    if resumed:
        # Not by their first steps: of two attempts from one checkpoint, either may log first.
        for curve in sorted(found, key=lambda curve: (curve.steps[-1], curve.steps[0])):
            curves[curve.run] = _continued(curves.get(curve.run, curve), curve, warnings)
    else:
        for curve in found:
            _check_same(curves.setdefault(curve.run, curve), curve)
    check_no_totals(list(curves.values()), source.wide)
    if unused:
        warnings.append(f"Not used, as they hold no {source.key!r}: {abridged(unused)}.")
    warnings = [readable(warning) for warning in dict.fromkeys(warnings)]
    if len(warnings) > MAX_WARNINGS:
        more = len(warnings) - MAX_WARNINGS
        warnings[MAX_WARNINGS:] = [f"Reading the logs gave {more:,} more warnings."]
    return Runs(list(curves.values()), warnings)


def _read_owner(own: list[Log], source: LogSource, unused: list[str]) -> Iterator[Curve]:
    """The curves in one run's logs, or in one path's. Some of these may log other things."""
    lacking: list[tuple[Log, MissingKey]] = []
    formats = set()
    for log in own:
        try:
            yield from _read(log, source)
            formats.add(log.format)
        except MissingKey as error:
            lacking.append((log, error))
    if not formats:
        if len(lacking) == 1:
            raise lacking[0][1]
        places = abridged([str(log.files[0].path) for log in own], 3)
        logged = [key for _, error in lacking for key in error.logged]
        raise MissingKey(places, source.key, logged, lacking[0][1].advice)
    # One run's logs in other formats hold other things. Any other file may hold a whole arm.
    unused += [
        str(log.files[0].path)
        for log, _ in lacking
        if log.format in formats or not log.files[0].is_one_run
    ]


def _read(log: Log, source: LogSource) -> Iterator[Curve]:
    for curve in log.format.read(log.files, source):
        if not log.format.has_tables:
            refuse_table_options(log.files[0], source)
        names = {**({"seed": ""} if curve.by_question else {}), **curve.names, **log.files[0].names}
        if missing := [role for role in ("arm", "seed") if role not in names]:
            raise MissingNames(str(log.files[0].path), missing)
        values = curve.values
        if source.censored_at is not None:
            values = np.where(np.isnan(values), source.censored_at, values)
        kept = without_gaps(replace(curve, names=names, values=values))
        if len(kept.values) < len(values):
            log.files[0].warnings.append(
                f"Steps at which {source.key} is NaN for a while were passed over."
            )
        yield kept


def _continued(earlier: Curve, later: Curve, warnings: list[str]) -> Curve:
    kept = earlier.steps < later.steps[0]
    if not kept.all() and not _is_same(earlier, later):
        warnings.append(
            f"{later.where[0]} starts again at step {later.steps[0]:,}, so it replaces the points "
            f"from {earlier.where[kept.sum()]} on."
        )
    parts = earlier.take(kept), later
    steps, values, where = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("steps", "values", "where")
    )
    return Curve(later.names, steps, values, where, has_steps=later.has_steps)


def _is_same(first: Curve, second: Curve) -> bool:
    """A logger may write one curve in two formats, of which one has single precision."""
    return first is second or (
        np.array_equal(first.steps, second.steps)
        and np.allclose(first.values, second.values, rtol=1e-6, atol=0, equal_nan=True)
    )


def _check_same(first: Curve, second: Curve) -> None:
    if _is_same(first, second):
        return
    raise UserError(
        f"{first.where[0]} and {second.where[0]} both hold scores of {second}, and these differ. "
        "If they are different runs, tell them apart with {arm}, {task} and {seed} in a path "
        "pattern. Otherwise move the outdated one away, or narrow the path to the right one."
    )


class RunLog:
    """The curves that one process logs, while it trains and once it has ended.

    They are given by seed. Unless the log is `shared` by several, its only seed is blank.
    """

    def __init__(
        self,
        source: LogSource,
        folder: Path,
        time_share: float = 0.02,
        resumed: bool = False,
        shared: bool = False,
    ) -> None:
        """The source's paths start from `folder`. Polling takes at most `time_share` of a core.

        A run that can be `resumed` may have begun another log with each attempt.
        """
        self._resumed, self._names = resumed, ONE_ARM if shared else ONE_RUN
        self._source, self._folder, self._time_share = source, folder, time_share
        self._curves: dict[str, Curve] = {}
        self._stamps: list[tuple[Path, int, int]] = []
        self._due = 0.0

    def read(self) -> tuple[dict[str, Curve], list[str]]:
        """The whole curves and the warnings, once the process has ended.

        Raises `MissingKey`, which lists the keys that were logged, or another `UserError`.
        """
        return self._read(growing=False)

    def poll(self) -> dict[str, Curve]:
        """The points so far, if any. It may be called as often as one likes.

        Only whole lines and records count. While a file cannot be read, as in the middle of being
        rewritten, the last curves stand: `read` reports a fault that lasts.
        """
        began = time.monotonic()
        if began >= self._due:
            with suppress(UserError, FileNotFoundError):
                files = ((path, path.stat()) for path in list_files(self._source, self._folder))
                stamps = [(path, status.st_size, status.st_mtime_ns) for path, status in files]
                if stamps != self._stamps:
                    self._stamps = stamps
                    self._curves, _ = self._read(growing=True)
            self._due = began + (time.monotonic() - began) / self._time_share
        return self._curves

    def _read(self, growing: bool) -> tuple[dict[str, Curve], list[str]]:
        curves, warnings = read_logs(
            self._source, self._folder, self._names, growing, self._resumed
        )
        by_seed = {curve.names["seed"]: curve for curve in curves}
        if len(by_seed) < len(curves):
            tasks = abridged(list(dict.fromkeys(curve.run[2] for curve in curves)))
            raise UserError(
                f"{curves[0].where[0]}: one run's log holds several tasks ({tasks}). "
                "Log each task under a key or in a file of its own."
            )
        return by_seed, warnings
