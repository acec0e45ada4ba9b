"""Finds studies, and gathers what their files say now. A bad file costs only its own part."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

from PIL import Image

from rltrials.errors import UserError, explain
from rltrials.figures.palette import ArmStyle, arm_styles
from rltrials.monitoring.dashboard.curve_cache import Curve, cached_curve
from rltrials.monitoring.dashboard.series import Frames
from rltrials.monitoring.status import RunStatus, study_status
from rltrials.plan.study import Study
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.live_state import LiveRecord
from rltrials.storage.paths import RunKey, RunPaths, StudyPaths, glob

Source = Path | Study
"""A study's folder, or a plan that the user named."""


@dataclass
class WatchedRun:
    """A training run."""

    key: RunKey
    paths: RunPaths
    curve: Curve = field(default_factory=Curve)
    live: LiveRecord | None = None
    screen: bytes | None = None


@dataclass
class StudyState:
    """One study at one moment."""

    paths: StudyPaths
    study: Study | None = None
    """None if its plan cannot be read."""
    runs: list[WatchedRun] = field(default_factory=list)
    statuses: list[RunStatus] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    report: Path | None = None
    """Unless it is that of another protocol, or there is no plan to tell by."""
    problems: list[str] = field(default_factory=list)

    @property
    def styles(self) -> dict[str, ArmStyle]:
        """Those of the trained arms, as in the report."""
        return arm_styles(dict.fromkeys(run.key.arm for run in self.runs))

    @property
    def tasks(self) -> list[str]:
        """Those of a suite."""
        return list(dict.fromkeys(run.key.task for run in self.runs if run.key.task))

    def on_task(self, task: str) -> Self:
        """With only that task's curves. The statuses stay those of the whole study."""
        return replace(self, runs=[run for run in self.runs if run.key.task == task])

    def frames(self, hidden: Sequence[str] = ()) -> Frames:
        return {
            arm: {run.key.seed or 0: run.curve.frame for run in self.runs if run.key.arm == arm}
            for arm in self.styles
            if arm not in hidden
        }

    @contextmanager
    def reading(self, what: str, outcome: str) -> Iterator[None]:
        """Turn the fault of a damaged file, which can be of any kind, into a notice."""
        try:
            yield
        except Exception as error:  # noqa: BLE001
            self.problems.append(f"{what} cannot be read, so {outcome}. {explain(error)}")


def find_studies(source: Source) -> dict[str, Source]:
    """The studies in a results folder, or the one that `source` is. The last started is first."""
    if isinstance(source, Study):
        return {source.plan.study: source}
    plans = [StudyPaths(source).frozen_plans]
    if not plans[0].exists():
        plans = [StudyPaths(folder).frozen_plans for folder in source.glob("*/")]
    # Unlike `Path.exists`, this passes over a folder that may not be read.
    newest_first = sorted(filter(os.path.exists, plans), key=lambda path: -_stamp(path)[1])
    return {path.parent.name: path.parent for path in newest_first}


def read_state(source: Source) -> StudyState:
    if isinstance(source, Study):
        state = StudyState(source.paths, source)
    else:
        state = StudyState(StudyPaths(source))
        outcome = "runs are taken from their folders, without status, and colours may differ"
        with state.reading("The plan that last ran here", f"{outcome} from the report's"):
            plans = frozenset((path, _stamp(path)) for path in glob(state.paths.frozen_plan("*")))
            state.study = _last_study(source, plans)
    state.runs = _planned_runs(state, state.study) if state.study else _stored_runs(state.paths)
    for run in state.runs:
        _read_run(state, run)
    if state.study:
        with state.reading("An attempt's record", "there is no status"):
            state.attempts = read_attempts(state.paths)
            state.statuses = study_status(state.study.grid, state.attempts)
        report = state.study.summaries.report
        with state.reading("stats.json", "no report is offered"):
            state.report = report if report.exists() and state.study.stats() else None
    return state


@lru_cache(maxsize=16)
def _last_study(folder: Path, plans: frozenset[object]) -> Study:
    """Kept until `plans` changes, since building a grid can hash a model's files."""
    for study in Study.stored(folder):
        return study
    raise UserError(f"{StudyPaths(folder).frozen_plans} is empty.")


def _planned_runs(state: StudyState, study: Study) -> list[WatchedRun]:
    runs = [WatchedRun(run.key, run.paths) for run in study.looks.runs() if run.arm.trained]
    if not any(run.paths.folder.exists() for run in runs) and _stored_runs(state.paths):
        state.problems.append(
            "No run of this plan has begun. The runs in its folder have other settings, or a "
            "file that the plan names has changed since they ran."
        )
    return runs


def _stored_runs(study: StudyPaths) -> list[WatchedRun]:
    """Without a plan: for each key, the run that wrote last."""
    found = dict(sorted(study.stored_runs(), key=lambda run: _stamp(run[1].curve)[1]))
    return [WatchedRun(key, found[key]) for key in sorted(found)]


def _read_run(state: StudyState, run: WatchedRun) -> None:
    who, outcome = f"{run.key._replace(seed=None)}, seed {run.key.seed}", "it is left out"
    with state.reading(f"The curve of {who}", outcome):
        run.curve = cached_curve(run.paths.curve)
    if count := run.curve.damaged:
        lines = "1 damaged line" if count == 1 else f"{count:,} damaged lines"
        state.problems.append(f"The curve of {who} is drawn without {lines}.")
    with state.reading(f"The live.json of {who}", outcome):
        run.live = LiveRecord.read(run.paths.live_state) if run.paths.live_state.exists() else None
    if (path := run.paths.screen).exists():
        with state.reading(f"The screen of {who}", outcome):
            run.screen = _png(path)


def _png(path: Path) -> bytes:
    content = path.read_bytes()
    try:
        Image.open(io.BytesIO(content), formats=["PNG"]).verify()
    except (OSError, SyntaxError):
        raise UserError(f"{path} is not a whole PNG image.") from None
    return content


def _stamp(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
