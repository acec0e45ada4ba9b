"""The curves as Vega-Lite for the page, which draws every name as plain text."""

import textwrap
from collections.abc import Mapping
from typing import Any

import pandas as pd

from rltrials.api.figures import marks
from rltrials.api.figures.palette import ArmStyle
from rltrials.watch.dashboard.curves import FinalWindow, Lines

Spec = dict[str, Any]
_NUMBER = ",.4~g"
_CONFIG = {
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 12,
        "titleFontSize": 13,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "gridColor": "#E6E6E6",
    },
}


def curve_chart(
    lines: Lines, label: str, styles: Mapping[str, ArmStyle], seeds: bool, height: int
) -> Spec:
    arm, step = {"field": "arm"}, _quantity("step", format=",")
    scale = {"zero": False} | ({"domain": lines.flat_limits} if lines.flat_limits else {})

    def layer(data: str, mark: Spec, y: str, **encoding: Any) -> Spec:
        title = textwrap.wrap(label, height // 9)
        value = _quantity(y, title=title, scale=scale, axis={"tickCount": height // 50})
        return {"data": {"name": data}, "mark": mark, "encoding": {"y": value, **encoding}}

    tips = [arm, step, _quantity("mean", format=_NUMBER), _quantity("seeds")]
    # A line through one point would not show.
    dots = {"type": "circle", "size": 40}
    lone = lines.arms.groupby("arm").size().loc[lambda count: count == 1].index.tolist()
    dot_opacity = {"condition": {"test": {**arm, "oneOf": lone}, "value": 1}, "value": 0}
    layers = [
        layer("arms", {"type": "area", "opacity": 0.15}, "low", y2={"field": "high"}),
        layer("arms", {"type": "line", "strokeWidth": 2.5, "strokeJoin": "round"}, "mean"),
        layer("arms", dots, "mean", tooltip=tips, opacity=dot_opacity if lone else {"value": 0}),
    ]
    datasets = {"arms": lines.arms}
    if seeds:
        datasets["seeds"] = lines.seeds
        seed, faint = {"field": "seed"}, {"type": "line", "strokeWidth": 1, "opacity": 0.45}
        layers.insert(1, layer("seeds", faint, "value", detail=seed, tooltip=[arm, seed]))
    ticks = {
        "labelExpr": "format(datum.value, '~s')",
        "tickCount": 5,
        "tickMinStep": 1,
        "grid": False,
    }
    domain = {"domain": [0, float(lines.arms["step"].max())], "nice": False}
    x = _quantity("step", title="Training steps", axis=ticks, scale=domain)
    return _chart(layers, datasets, height, x=x, color=_colours(styles))


def window_chart(window: FinalWindow, label: str, styles: Mapping[str, ArmStyle]) -> Spec:
    """A row for each arm, with a dot for each seed and a stroke for their mean."""
    names = {arm: marks.wrap(arm, 18) for arm, means in window.means.items() if means}
    rows = [(arm, names[arm], *seed) for arm in names for seed in window.means[arm].items()]
    seeds = pd.DataFrame(rows, columns=["arm", "row", "seed", "value"])
    arms = seeds.groupby(["arm", "row"], sort=False)["value"].mean().reset_index()
    tips = [{"field": "arm"}, {"field": "seed"}, _quantity("value", format=_NUMBER)]
    layers = [
        {"data": {"name": "arms"}, "mark": {"type": "tick", "thickness": 3, "size": 24}},
        {
            "data": {"name": "seeds"},
            "mark": {"type": "circle", "size": 70, "opacity": 0.6},
            "encoding": {"tooltip": tips},
        },
    ]
    scale, ticks = {"zero": False, "padding": 12}, {"tickCount": 4, "format": _NUMBER}
    x = _quantity("value", title=textwrap.wrap(label, 40), scale=scale, axis=ticks)
    axis = {"labelExpr": r"split(datum.value, '\n')", "labelLineHeight": 12}
    y = {"field": "row", "sort": list(names.values()), "title": None, "axis": axis}
    row = 34 + 20 * max(name.count("\n") for name in names.values())
    datasets = {"seeds": seeds, "arms": arms}
    return _chart(layers, datasets, 70 + row * len(names), x=x, y=y, color=_colours(styles))


def _chart(layers: list[Spec], datasets: Spec, height: int, **encoding: Spec) -> Spec:
    return {
        "datasets": datasets,
        "layer": layers,
        "encoding": encoding,
        "height": height,
        "autosize": {"type": "fit", "contains": "padding"},
        "padding": {"left": 2, "top": 10, "right": 14, "bottom": 4},
        "config": _CONFIG,
    }


def _quantity(field: str, **options: Any) -> Spec:
    return {"field": field, "type": "quantitative", **options}


def _colours(styles: Mapping[str, ArmStyle]) -> Spec:
    """The page has one legend for all its charts."""
    scale = {"domain": list(styles), "range": [arm.colour for arm in styles.values()]}
    return {"field": "arm", "type": "nominal", "scale": scale, "legend": None}
