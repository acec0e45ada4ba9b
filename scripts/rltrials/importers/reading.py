"""Read every log of a source, and make sure that each run is there once."""

import shlex
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rltrials.errors import UserError, listing
from rltrials.importers.curve import Curve, MissingKey, MissingNames
from rltrials.importers.files import readable
from rltrials.importers.finding import Log, find_logs
from rltrials.importers.patterns import EXAMPLE, propose_pattern
from rltrials.importers.source import LogSource
from rltrials.importers.steps import without_gaps

MAX_WARNINGS = 20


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
    owners: dict[Hashable, list[Log]] = defaultdict(list)
    for log in logs:
        owners[log.owner].append(log)
    curves: dict[tuple[str, str, str], Curve] = {}
    unused: list[str] = []
    found = [c for own in owners.values() for c in _read_owner(own, logs, source, folder, unused)]
    if resumed:
        # Not by their first steps: of two attempts from one checkpoint, either may log first.
        for curve in sorted(found, key=lambda curve: (curve.steps[-1], curve.steps[0])):
            curves[curve.run] = _continued(curves.get(curve.run, curve), curve, warnings)
    else:
        for curve in found:
            _check_same(curves.setdefault(curve.run, curve), curve)
    if unused:
        warnings.append(f"Not used, as they hold no {source.key!r}: {listing(unused)}.")
    warnings = [readable(warning) for warning in dict.fromkeys(warnings)]
    if len(warnings) > MAX_WARNINGS:
        more = len(warnings) - MAX_WARNINGS
        warnings[MAX_WARNINGS:] = [f"Reading the logs gave {more:,} more warnings."]
    return Runs(list(curves.values()), warnings)


def _read_owner(
    own: list[Log], logs: list[Log], source: LogSource, folder: Path, unused: list[str]
) -> Iterator[Curve]:
    """The curves in one run's logs, or in one path's. Some of these may log other things."""
    lacking: list[tuple[Log, MissingKey]] = []
    formats = set()
    for log in own:
        try:
            yield from _read(log, source)
            formats.add(log.format)
        except MissingKey as error:
            lacking.append((log, error))
        except MissingNames as error:
            raise _with_pattern(error, log, logs, folder) from None
    if not formats:
        if len(lacking) == 1:
            raise lacking[0][1]
        places = listing([str(log.files[0].path) for log in own], 3)
        logged = [key for _, error in lacking for key in error.logged]
        raise MissingKey(places, source.key, logged, lacking[0][1].advice)
    # One run's logs in other formats hold other things. Any other file may hold a whole arm.
    unused += [
        str(log.files[0].path)
        for log, _ in lacking
        if log.format in formats or "seed" not in log.files[0].names
    ]


def _read(log: Log, source: LogSource) -> Iterator[Curve]:
    for curve in log.format.read(log.files, source):
        names = {**curve.names, **log.files[0].names}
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


def _with_pattern(error: MissingNames, log: Log, logs: list[Log], folder: Path) -> MissingNames:
    """The same error, with a path pattern among its advice."""
    paths = [file.path for other in logs if other.format == log.format for file in other.files]
    texts = [(p.relative_to(folder) if p.is_relative_to(folder) else p).as_posix() for p in paths]
    known = [role for role in log.files[0].names if role != "task"]
    if pattern := propose_pattern(texts, [*error.roles, *known]):
        advice = [
            f"If the paths do, give a pattern such as `{shlex.quote(pattern)}`.",
            *error.advice,
        ]
    else:
        general = f"If the paths do, give a pattern of the form 'runs/{EXAMPLE}'."
        advice = [*error.advice, general]
    return MissingNames(error.where, error.roles, advice)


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
