"""The one type that `analyze`, `run` and `load` return."""

import io
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from rltrials.api.figures.base import Plot
from rltrials.errors import UserError, warnings_raised
from rltrials.export.results import RunPolicy, StoredResults
from rltrials.notebook import display
from rltrials.notebook.analysed import Analysed
from rltrials.report.figures.gallery import Gallery
from rltrials.storage.paths import SummaryPaths
from rltrials.storage.records import Fields
from rltrials.storage.stats import ArmStats, Comparison, TaskStats

NESTED = ("tasks", "curve", "metrics", "profile")
"""The parts of an arm's statistics that are too large for a cell."""


def load(folder: str | PathLike[str]) -> "Results":
    """The [`Results`](#results) in a folder.

    That is a study's, such as `results/STUDY` or its `exploratory` folder, or a saved analysis.
    """
    return Results(StoredResults(Path(folder).expanduser()))


class Results:
    """What `analyze`, `run` and `load` return. Jupyter shows it as its estimates and verdicts.

    Only `policy` needs the code that a plan names. A stored table or `stats.json` that was edited
    is refused. `answers`, `curves`, `ledger` and `policy` are only for a study that rltrials ran.
    """

    def __init__(self, source: Analysed | StoredResults) -> None:
        self.source = source

    @cached_property
    def arms(self) -> pd.DataFrame:
        """The estimates, indexed by arm, with the names of [`stats.json`](files.md#statsjson)."""
        arms = self.source.stats.arms
        return _frame(ArmStats, arms.values(), NESTED).set_index(pd.Index(arms, name="arm"))

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The verdicts, indexed by a hypothesis's id, or else by `A against B`."""
        entries = self.source.stats.comparisons
        frame = _frame(Comparison, entries, ["id", "marked"])
        frame.index = pd.Index([entry.name for entry in entries], name="id")
        first = ["a", "b", "verdict", "supported", "p_adjusted", "effect", "sentence"]
        return frame[[*first, *frame.columns.drop(first)]]

    @cached_property
    def tasks(self) -> pd.DataFrame:
        """The estimates of raw scores, indexed by arm and task. `held_out` marks tasks."""
        arms = self.source.stats.arms.items()
        rows = {(name, task): own for name, arm in arms for task, own in arm.tasks.items()}
        index = pd.MultiIndex.from_tuples(rows, names=["arm", "task"])
        frame = _frame(TaskStats, rows.values(), NESTED).set_index(index)
        return frame.assign(held_out=[task in self.source.stats.held_out for _, task in rows])

    @property
    def warnings(self) -> list[str]:
        """What a reader of the verdicts must know."""
        stats = self.source.stats
        return [*stats.corrections, *stats.disclosures, *stats.warnings, *self.source.notes]

    @property
    def stats(self) -> dict[str, Any]:
        """All of `stats.json`, with the learning curves, the profiles and their bands."""
        return self.source.stats.model_dump(mode="json")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each arm, seed, task and snapshot, with raw scores."""
        return _with_numbers(self.source.scores())

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each evaluation episode of the final policies."""
        return _with_numbers(self.source.episodes())

    @cached_property
    def answers(self) -> pd.DataFrame:
        """A row for each [answer](../guides/datasets.md#the-answers) of a text task."""
        return self._stored("answers").answers()

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each update of each run. `task` is missing where a run plays all tasks."""
        return self._stored("training curves").curves()

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """A row for each attempt at a job."""
        return self._stored("ledger").ledger()

    def policy(self, arm: str, seed: int, task: str | None = None) -> RunPolicy:
        """The final policy of a run."""
        return self._stored("policies").policy(arm, seed, task)

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes."""
        return list(self._gallery.figures)

    def plot(self, name: str, ax: Any = None) -> Plot:
        """Draw a figure, and return matplotlib's Figure.

        `ax` is your own axes, or an array of them for a figure with several panels.
        """
        plot = self._gallery.plot(name, ax)
        if ax is None:  # Until pyplot has made a figure, Jupyter would show only this one's name.
            vars(plot)["_repr_png_"] = partial(_png, plot)
        return plot

    def caption(self, name: str) -> str:
        """What the report and the paper say under a figure."""
        return self._gallery.caption(name)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the report, the figures, `stats.json` and `paper/`, and return the report's path.

        They replace those of an earlier call, and never a file of yours.
        """
        files = SummaryPaths(Path(folder).expanduser())
        with warnings_raised():
            self.source.write(files)
        return files.report

    @cached_property
    def _gallery(self) -> Gallery:
        return Gallery(self.source.stats, self.source.files)

    def _stored(self, wanted: str) -> StoredResults:
        if not (isinstance(self.source, StoredResults) and self.source.is_study):
            raise UserError(
                f"These results come from scores alone, so they have no {wanted}. For those of a "
                "study, give its folder to rltrials.load."
            )
        return self.source

    def __repr__(self) -> str:
        try:
            return display.text(self._gallery.shown, self.warnings)
        except UserError as error:  # An unfinished study has curves and a ledger all the same.
            return f"<Results without statistics: {error}>"

    def _repr_html_(self) -> str | None:
        try:
            return display.html(self._gallery.shown, self.warnings)
        except UserError:
            return None


def _frame(model: type[Fields], rows: Iterable[Fields], left_out: Sequence[str]) -> pd.DataFrame:
    columns = [name for name in model.model_fields if name not in left_out]
    return pd.DataFrame([row.model_dump(include=set(columns)) for row in rows], columns=columns)


def _with_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Seeds and episodes as numbers, unless imported logs have names for them."""
    if table.seed.str.fullmatch(r"\d{0,18}").all():
        seeds = [int(seed) if seed else None for seed in table.seed]
        table = table.assign(seed=pd.array(seeds, dtype="Int64"))
    if "episode" in table and table.episode.str.fullmatch(r"\d{1,18}").all():
        table = table.astype({"episode": int})
    return table


def _png(plot: Plot) -> tuple[bytes, dict[str, int]]:
    """With enough pixels for a sharp screen."""
    plot.savefig(image := io.BytesIO(), format="png", dpi=280)
    return image.getvalue(), {"width": round(140 * plot.get_figwidth())}
