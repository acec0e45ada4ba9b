"""Each arm's colour, marker and line, which are the same in every figure and page."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any, NamedTuple

# Six colours of Okabe and Ito, then six of Paul Tol's muted scheme: all colour-blind safe.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#117733", "#AA4499", "#44AA99"),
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


def arm_styles(arms: Iterable[str], baselines: Sequence[str] = ()) -> dict[str, ArmStyle]:
    """Trained arms are coloured and solid. Baselines are dashed, and the first two are grey."""
    trained = [name for name in arms if name not in baselines]
    # More than two greys cannot be told apart, so further baselines take unused colours.
    spare = (*GREYS, *COLOURS[len(trained) :])
    solid = map(ArmStyle, cycle(COLOURS), cycle(MARKERS), cycle(["-"]))
    dashed = map(ArmStyle, cycle(spare), cycle(MARKERS), cycle(DASHES))
    return dict(zip(trained, solid, strict=False)) | dict(zip(baselines, dashed, strict=False))
