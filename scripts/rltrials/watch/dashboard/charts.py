"""The curves as Vega-Lite for the page, which draws every name as plain text, and as files."""

import io
import textwrap
import threading
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from rltrials.api.figures import marks
from rltrials.api.figures.canvas import PAGE, Canvas
from rltrials.api.figures.fonts import fallback_style
from rltrials.api.figures.palette import ArmStyle
from rltrials.api.figures.style_sheets import styled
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

_drawing = threading.Lock()  # Matplotlib's style is global, and each download has a thread.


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


def figure_file(
    panels: Mapping[str, Lines], styles: Mapping[str, ArmStyle], seeds: bool, note: str, suffix: str
) -> bytes:
    """A panel for each label: one is a column wide, and several take two columns."""
    drawn = {arm for lines in panels.values() for arm in lines.arms["arm"]}
    with _drawing, styled({}, **fallback_style("".join([*drawn, *panels, note]))):
        canvas = Canvas(PAGE if len(panels) > 1 else None)
        for axes, (label, lines) in zip(
            canvas.panels([""] * len(panels)), panels.items(), strict=True
        ):
            _draw(axes, lines, styles, seeds)
            axes.set_ylabel(marks.wrap(label, 24))
        canvas.name_axes("Training steps")
        canvas.legend({arm: look for arm, look in styles.items() if arm in drawn})
        # A download has no caption to say this.
        note = marks.wrap(note, int(16 * canvas.figure.get_figwidth()))
        canvas.figure.suptitle(note, x=0.99, ha="right", size=7, style="italic", color="#555555")
        figure = canvas.finish()
        figure.savefig(file := io.BytesIO(), format=suffix)
    return file.getvalue()


def _draw(axes: Axes, lines: Lines, styles: Mapping[str, ArmStyle], seeds: bool) -> None:
    for (arm, _), run in lines.seeds.groupby(["arm", "seed"]) if seeds else ():
        axes.plot(run["step"], run["value"], color=styles[arm].colour, lw=0.4, alpha=0.4)
    for arm, line in lines.arms.groupby("arm", sort=False):
        colour, marker, steps = styles[arm].colour, styles[arm].marker, line["step"]
        axes.fill_between(steps, line["low"], line["high"], color=colour, alpha=0.15, lw=0)
        axes.plot(steps, line["mean"], color=colour, marker=marker, markevery=1 + len(line) // 8)
    marks.step_axis(axes)
    if lines.flat_limits:
        axes.set_ylim(lines.flat_limits)
