"""Each arm's colour, marker and line, which are the same in every figure and page."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from rltrials.api.figures.style_sheets import COLOURS_KEY
from rltrials.storage.presentation import Presentation

# Six colours of Okabe and Ito, then six of Paul Tol's muted scheme: all colour-blind safe. No more
# can be, so the arms after those rely on their markers too.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#117733", "#AA4499", "#44AA99"),
    *("#8C510A", "#EE3377", "#7570E0", "#66C61E", "#004455", "#B30000", "#DDCC44", "#FF9988"),
)
GREYS = ("#777777", "#111111")
MARKERS = "os^DvP<X>hp"
DASHES = ("--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)))


class ArmStyle(NamedTuple):
    """An arm's colour, marker and line style, as matplotlib takes them."""

    colour: str
    """Such as `#0072B2`."""
    marker: str
    """Such as `o`."""
    line: Any
    """Solid for a trained arm, and dashed for a baseline."""


def arm_styles(
    arms: Iterable[str], baselines: Sequence[str] = (), presentation: Presentation | None = None
) -> dict[str, ArmStyle]:
    """Trained arms are coloured and solid. Baselines are dashed, and the first two are grey."""
    trained = [name for name in arms if name not in baselines]
    shown = presentation or Presentation()
    chosen = {name: shown.colors[name] for name in (*trained, *baselines) if name in shown.colors}
    offered = dict.fromkeys([*shown.style.get(COLOURS_KEY, "").split(), *COLOURS])
    free = [colour for colour in offered if colour not in chosen.values()] or [*offered]
    # An arm keeps its colour when another is given one, unless that is the same.
    colours = dict(zip(trained, cycle(offered))) | chosen
    unused = cycle([colour for colour in free if colour not in colours.values()] or free)
    for name in trained:
        if name not in chosen and colours[name] not in free:
            colours[name] = next(unused)
    # More than two greys cannot be told apart, so further baselines take unused colours.
    spare = (*GREYS, *(colour for colour in free if colour not in colours.values()))
    colours = dict(zip(baselines, cycle(spare))) | colours
    solid = zip(trained, cycle(MARKERS), cycle("-"))
    dashed = zip(baselines, cycle(MARKERS), cycle(DASHES))
    return {name: ArmStyle(colours[name], mark, line) for name, mark, line in (*solid, *dashed)}
