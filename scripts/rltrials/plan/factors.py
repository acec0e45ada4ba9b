"""Factors: how their levels are crossed into arms, and which arms a claim weighs up."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from rltrials.api.settings.base import merge, normalize_keys
from rltrials.api.settings.trees import leaves
from rltrials.api.settings.types import number_meant
from rltrials.errors import UserError, suggest
from rltrials.plan.hypotheses import Hypothesis

Cells = Mapping[str, Mapping[str, str]]
"""By arm, its level of each factor."""
Overlay = Mapping[str, Any]


def cross(
    arms: Mapping[str, Overlay], factors: Mapping[str, Mapping[str, Overlay]]
) -> Iterator[tuple[str, dict[str, str], dict[str, Any]]]:
    """Each of `arms`, if there are any, at every combination of levels: name, levels, overrides."""
    axes = {f"factors.{name}": levels for name, levels in factors.items()}
    axes = ({"arms": arms} if arms else {}) | axes
    _check_apart(axes)
    if clashes := arms.keys() & {
        *(level for levels in factors.values() for level in levels),
        *map("-".join, itertools.product(*factors.values())),
    }:
        raise UserError(
            f"arms.{min(clashes)}: the factors use this name too, and they are crossed with every "
            "arm. Leave `arms` out, or list only what differs apart from the factors."
        )
    for parts in itertools.product(*axes.values()):
        overrides: dict[str, Any] = {}
        for levels, part in zip(axes.values(), parts, strict=True):
            overrides = merge(overrides, levels[part])
        yield "-".join(parts), dict(zip(factors, parts[bool(arms) :], strict=True)), overrides


def crossed_from(arm: str, levels: Mapping[str, str]) -> str:
    """Which of the plan's own `arms` it was made from. It is empty if the plan lists none."""
    return arm.removesuffix("-".join(levels.values())).removesuffix("-") if levels else arm


def numeric_factors(cells: Cells) -> list[str]:
    """Those whose levels are named by different numbers, the one with the most levels first."""
    crossed = list(filter(None, cells.values()))
    found = {}
    for factor in crossed[0] if crossed else ():
        levels = {levels[factor] for levels in crossed}
        if len({level_number(level) for level in levels} - {None}) == len(levels):
            found[factor] = len(levels)
    return sorted(found, key=lambda factor: (-found[factor], factor))


def level_number(level: str) -> float | None:
    """Of a name like `3e-4`, `0.99` or `10k`."""
    number = number_meant(level)
    return None if isinstance(number, str) or not abs(number) < 1e300 else float(number)


def _check_apart(axes: Mapping[str, Mapping[str, Overlay]]) -> None:
    keys = {
        axis: {key for level in levels.values() for key in _settings(level)}
        for axis, levels in axes.items()
    }
    for first, second in itertools.combinations(keys, 2):
        for a, b in itertools.product(sorted(keys[first]), sorted(keys[second])):
            if a[: len(b)] == b[: len(a)]:
                raise UserError(
                    f"{first} and {second} both set {'.'.join(min(a, b))}, so one would undo the "
                    f"other where they are crossed. {_advice(a, b)}"
                )


def _advice(a: tuple[str, ...], b: tuple[str, ...]) -> str:
    if a == b == ("learner", "arguments"):
        return (
            "Lists replace each other, and mappings are merged. So write `options: {lr: 0.1}` in "
            "place of `arguments`. That gives `--lr 0.1`, or `lr=0.1` if the plan's learner has "
            '`option_format: "{key}={value}"`.'
        )
    if a != b and a[:2] == ("learner", "options"):
        dotted = ".".join(max(a, b)[2:])
        return f"Set it in only one of them, or for a script write the key {dotted} with its dots."
    return "Set it in only one of them."


def _settings(level: Overlay) -> Iterator[tuple[str, ...]]:
    """What it sets, on all tasks or on one."""
    for given, _ in leaves(level):
        keys = normalize_keys(given)
        yield keys[2:] if keys[0] == "suite" else keys


def contrast(hypothesis: Hypothesis, cells: Cells) -> dict[str, float]:
    """By arm, the weight of its mean in the difference that a claim is about.

    A main effect is averaged over the other factors. An interaction is a difference of effects.
    """
    if hypothesis.limit is not None:
        return {hypothesis.arm: 1.0}
    if hypothesis.arm:
        return {hypothesis.arm: 1.0, hypothesis.other: -1.0}
    pairs = compared_levels(hypothesis, cells)
    signs = {
        arm: math.prod(1 if levels[factor] == pair[1] else -1 for factor, pair in pairs.items())
        for arm, levels in cells.items()
        if all(levels.get(factor) in pair for factor, pair in pairs.items())
    }
    return {arm: sign * 2 ** len(pairs) / len(signs) for arm, sign in signs.items()}


def compared_levels(hypothesis: Hypothesis, cells: Cells) -> dict[str, tuple[str, ...]]:
    """By factor, two levels. Its effect is the second one's mean minus the first one's."""
    where, given = f"hypothesis {hypothesis.id}", hypothesis.interaction
    given = given or {hypothesis.factor: (hypothesis.other, hypothesis.level)}
    cells = {arm: levels for arm, levels in cells.items() if levels}
    factors, pairs = next(iter(cells.values()), {}), {}
    for factor in given:
        if factor not in factors:
            advice = suggest(factor, factors) if factors else "The plan has no `factors`."
            raise UserError(f"{where}: unknown factor {factor!r}. {advice}")
        known = tuple(dict.fromkeys(levels[factor] for levels in cells.values()))
        pairs[factor] = pair = given[factor] if isinstance(given, dict) else known
        if unknown := [level for level in pair if level not in known]:
            raise UserError(
                f"{where}: {factor} has no level {unknown[0]!r}. {suggest(unknown[0], known)}"
            )
        if len(set(pair)) != 2:
            raise UserError(
                f"{where}: an interaction compares two levels of {factor}. Name them for each "
                f"factor, as in `interaction: {{{factor}: [{known[0]}, {known[1]}], ...}}`."
            )
    return pairs
