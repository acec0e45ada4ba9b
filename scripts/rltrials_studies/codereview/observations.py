"""A view as numbers: a row for each action on offer. No label is within this module's reach."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium import spaces

from rltrials_studies.code.mutations import Edit, TokenChange
from rltrials_studies.codereview.submissions import ACTIONS, COMMENT, FIX, VERDICT, View

# The first columns have one meaning each. All other facts are hashed into the rest.
PHASE_COLUMNS = slice(0, 3)
PASSES_SHOWN, PATCH_PASSES_SHOWN, FIRST_HASHED = 3, 4, 5
COLUMNS = 1024

Observation = dict[str, np.ndarray]


def space() -> spaces.Space[Any]:
    options = spaces.Box(0, 1, (ACTIONS, COLUMNS), np.float32)
    return spaces.Dict({"options": options, "action_mask": spaces.MultiBinary(ACTIONS)})


def observe(view: View, earlier: Sequence[int]) -> Observation:
    """The observation after the `earlier` actions. After the verdict it stays that phase's."""
    count, cells = _cells(view, tuple(earlier[:VERDICT]))
    options = np.zeros((ACTIONS, COLUMNS), np.float32)
    options.flat[cells] = 1
    return {"options": options, "action_mask": (np.arange(ACTIONS) < count).astype(np.int8)}


@lru_cache(maxsize=2**14)
def _cells(view: View, earlier: tuple[int, ...]) -> tuple[int, np.ndarray]:
    phase = len(earlier)
    options = (_comments, _fixes, _verdicts)[phase](view, earlier)
    cells = []
    for row, (patch_passes, facts) in enumerate(options):
        # A linear policy cannot combine facts, so each comes joined with the shown case's result.
        columns = [_hashed(f"{phase} {view.passes_shown} {fact}") for fact in facts]
        columns.append(phase)
        if view.passes_shown:
            columns.append(PASSES_SHOWN)
        if patch_passes:
            columns.append(PATCH_PASSES_SHOWN)
        cells += [row * COLUMNS + column for column in columns]
    return len(options), np.array(cells)


def _comments(view: View, earlier: tuple[int, ...]) -> list[tuple[bool, list[str]]]:
    options = [(False, ["none"])]
    for comment in view.comments:
        meant = [pair for pair in _patches(view) if (pair[0].line, pair[0].family) == comment]
        passing = [patch for patch, passes in meant if passes]
        facts = [fact for patch in passing for fact in _facts(view, patch)]
        options.append((bool(passing), [f"passes {bool(passing)}", *facts]))
    return options


def _fixes(view: View, earlier: tuple[int, ...]) -> list[tuple[bool, list[str]]]:
    comment = dict(enumerate(view.comments, 1)).get(earlier[COMMENT])
    options = [(False, ["none", f"none, commented {comment is not None}"])]
    for patch, passes in _patches(view):
        facts = [f"passes {passes}", *(f"{passes} {fact}" for fact in _facts(view, patch))]
        if (patch.line, patch.family) == comment:
            facts.append("as commented")
        options.append((passes, facts))
    return options


def _verdicts(view: View, earlier: tuple[int, ...]) -> list[tuple[bool, list[str]]]:
    acted = f"commented {earlier[COMMENT] > 0}, fixed {earlier[FIX] > 0}"
    return [(False, [verdict, f"{verdict}, {acted}"]) for verdict in ("approve", "request")]


def _patches(view: View) -> list[tuple[Edit, bool]]:
    return list(zip(view.patches, view.patches_pass_shown, strict=True))


def _facts(view: View, patch: Edit) -> list[str]:
    """What a patch changes and where, in words that carry over to other functions."""
    first, before, change = TokenChange.of(view.code, patch)
    return [patch.family, change, f"{before} then {change}", f"in {first}: {change}"]


def _hashed(fact: str) -> int:
    return FIRST_HASHED + zlib.crc32(fact.encode()) % (COLUMNS - FIRST_HASHED)
