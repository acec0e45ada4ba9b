"""The figures that a study has."""

from rltrials.figures import CAPTIONS, PAIRED_CAPTIONS
from rltrials.figures.kinds import CurveFigure
from rltrials.plan.grid import Grid


def captions(grid: Grid) -> dict[str, str]:
    """Each figure's caption, by file name, in the report's order."""
    own = {name: figure.caption for name, figure in grid.figures().items()}
    return CAPTIONS | (PAIRED_CAPTIONS if grid.baselines else {}) | own


def categories(grid: Grid) -> dict[str, str]:
    """What each figure is about: `Scores`, `Behaviour` or `Training`."""
    own = {
        name: "Training" if isinstance(figure, CurveFigure) else "Behaviour"
        for name, figure in grid.figures().items()
    }
    return dict.fromkeys(captions(grid), "Scores") | own
