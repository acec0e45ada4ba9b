"""From `labels` and `figures` to a `Presentation`, checked against the names that a study has."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from rltrials.api.figures.base import Figure
from rltrials.api.figures.curve import CurveFigure
from rltrials.api.figures.metrics import MetricsFigure
from rltrials.api.figures.style_sheets import read_style
from rltrials.api.settings.base import Settings, normalize_key, validate
from rltrials.errors import UserError, suggest
from rltrials.plan.factors import Cells, crossed_from
from rltrials.plan.presentation import Figures, Labels
from rltrials.storage.presentation import DeclaredFigure, Presentation
from rltrials.storage.stats import Stats
from rltrials.study.grid import Grid


class _Names(NamedTuple):
    arms: Sequence[str]
    tasks: Sequence[str]
    metrics: Collection[str]
    cells: Cells

    @classmethod
    def of(cls, grid: Grid) -> Self:
        """An arm stands where the plan lists it, also if it is imported or not crossed."""
        plan, cells = grid.plan, grid.plan.cells
        places = {name: place for place, name in enumerate(plan.arms)}
        arms = sorted(
            [*grid.arms, *grid.imported],
            key=lambda arm: places.get(crossed_from(arm, cells.get(arm, {})), -1),
        )
        # An environment sorts its tasks, so that their order changes no run.
        environment = next((arm.environment for arm in grid.trained_arms()), None)
        listed = [task for task in getattr(environment, "variants", ()) if task in grid.tasks]
        tasks = list(dict.fromkeys([*listed, *grid.tasks]))
        return cls([*arms, *grid.baselines], tasks, grid.metrics, cells)

    @property
    def levels(self) -> dict[str, list[str]]:
        factors = dict.fromkeys(factor for levels in self.cells.values() for factor in levels)
        crossed = list(filter(None, self.cells.values()))
        return {factor: list(dict.fromkeys(it[factor] for it in crossed)) for factor in factors}

    @property
    def parts(self) -> list[str]:
        """Those that the names of crossed arms are made of."""
        bases = (crossed_from(arm, levels) for arm, levels in self.cells.items())
        return [*filter(None, bases), *(it for levels in self.levels.values() for it in levels)]


def check_presentation(grid: Grid) -> None:
    """All but the style, which only the machine that draws has to have."""
    _resolved(grid.plan.labels, grid.plan.figures, _Names.of(grid))


def study_presentation(grid: Grid) -> Presentation:
    found = _resolved(grid.plan.labels, grid.plan.figures, _Names.of(grid))
    found.style = read_style(grid.plan.figures.style, grid.plan_folder)
    constants = [name for name, arm in grid.imported.items() if arm.seed_count is None]
    found.baselines = [name for name in found.arms if name in (*grid.baselines, *constants)]
    found.declared = {name: _declared(figure) for name, figure in grid.figures().items()}
    return found


class _Given(Settings):
    labels: Labels
    figures: Figures


def with_presentation(stats: Stats, labels: Any, figures: Any, tasks: Sequence[str] = ()) -> Stats:
    """For scores without a plan, from what a plan would have under those two keys, or None.

    `tasks` are in the order that they were given in, if any.
    """
    given = validate(_Given, {"labels": labels or {}, "figures": figures or {}})
    cells = {name: arm.levels for name, arm in stats.arms.items()}
    names = _Names(list(stats.arms), [*dict.fromkeys([*tasks, *stats.tasks])], stats.metrics, cells)
    found = _resolved(given.labels, given.figures, names)
    found.style = read_style(given.figures.style, Path.cwd())
    return stats.shown(found)


def _resolved(given: Mapping[str, str], figures: Figures, names: _Names) -> Presentation:
    known = [*names.arms, *names.tasks, *names.metrics, *names.levels, *names.parts]
    labels = _by_name(given, known, "labels", "arm, task, metric, factor or level")
    for arm, levels in names.cells.items() if labels.keys() & names.parts else ():
        if levels:
            parts = filter(None, [crossed_from(arm, levels), *levels.values()])
            labels.setdefault(arm, " / ".join(labels.get(part, part) for part in parts))
    for group in (names.arms, names.tasks, names.metrics, names.levels, *names.levels.values()):
        _require_distinct(group, labels)
    full = figures.full_method
    return Presentation(
        labels=labels,
        arms=list(names.arms),
        tasks=list(names.tasks),
        full_method=full and _spelt(full, names.arms, "figures.full_method", "arm"),
        width=figures.width,
        band=figures.band,
        colors=_by_name(
            figures.colors, [*names.arms, *names.parts], "figures.colors", "arm or level"
        ),
    )


def _by_name(given: Mapping[str, str], known: list[str], where: str, noun: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in given.items():
        if (name := _spelt(key, known, where, noun)) in found:
            raise UserError(f"{where}: {name} is given twice. Take one of them out.")
        found[name] = value
    return found


def _spelt(key: str, known: Sequence[str], where: str, noun: str) -> str:
    """As the study spells it, since letter case is forgiven."""
    alike = {name for name in known if normalize_key(name) == normalize_key(key)}
    if key in known or len(alike) == 1:
        return key if key in known else alike.pop()
    advice = suggest(key, list(dict.fromkeys(known)))
    raise UserError(f"{where}: the study has no {noun} named {key!r}. {advice}")


def _require_distinct(names: Iterable[str], labels: Mapping[str, str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.setdefault(label := labels.get(name, name), name)) != name:
            raise UserError(
                f"labels: {first} and {name} would both be shown as {label!r}, and no reader could "
                "tell them apart. Give each a label of its own."
            )


def _declared(figure: Figure) -> DeclaredFigure:
    declared = DeclaredFigure(caption=figure.caption)
    # A subclass may draw in its own way.
    if type(figure) is CurveFigure:
        declared.label, declared.column = figure.label, figure.column
    elif type(figure) is MetricsFigure:
        declared.label, declared.metrics = figure.label, tuple(figure.metrics)
    return declared
