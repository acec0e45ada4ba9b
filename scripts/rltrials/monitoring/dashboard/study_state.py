"""Gathers what a study's files say now. A bad file costs only its own part."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from PIL import Image

from rltrials.errors import UserError, explain
from rltrials.figures.palette import ArmStyle, arm_styles
from rltrials.monitoring.dashboard.curve_cache import Curve, cached_curve
from rltrials.monitoring.dashboard.discovery import Source
from rltrials.monitoring.dashboard.last_plan import last_plan, modified
from rltrials.monitoring.dashboard.series import Frames
from rltrials.monitoring.status import RunStatus, study_status
from rltrials.plan.study import Study
from rltrials.reporting.wording import listing
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.live_state import LiveRecord
from rltrials.storage.paths import RunKey, RunPaths, StudyPaths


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
    """Unless it is that of another protocol."""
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


def read_state(source: Source) -> StudyState:
    if not isinstance(source, Study):
        return _read_folder(source)
    if _has_earlier_runs(source):
        state = _read_folder(source.paths.folder)
        if not state.study or state.study.grid.runs.keys() != source.grid.runs.keys():
            state.problems.insert(
                0, "The plan has not run as it is now, so the page shows the one that ran last."
            )
            return state
    return _read(StudyState(source.paths, source), edited=False)


def _has_earlier_runs(study: Study) -> bool:
    """Whether a run that has not begun was made before, with other settings or code."""
    waiting = [run.paths.key for run in study.grid.runs.values() if not run.paths.folder.exists()]
    return any(key in waiting for key, _ in study.paths.stored_runs())


def _read_folder(folder: Path) -> StudyState:
    state, edits = StudyState(StudyPaths(folder)), []
    outcome = "runs are taken from their folders, without status, and colours may differ"
    with state.reading("The plan that last ran here", f"{outcome} from the report's"):
        last = last_plan(folder)
        state.study, edits = last.study, last.edits
    if edits:
        state.problems.append(
            f"Since these runs began, {listing(edits)} changed. The page shows them as they were. "
            "`rltrials run` will make them again, unless you record with `rltrials keep` that the "
            "edit changes no result."
        )
    return _read(state, edited=bool(edits) or not state.study)


def _read(state: StudyState, edited: bool) -> StudyState:
    study = state.study
    state.runs = _planned_runs(state, study) if study else _stored_runs(state.paths)
    for run in state.runs:
        _read_run(state, run)
    if study:
        with state.reading("An attempt's record", "there is no status"):
            state.attempts = read_attempts(state.paths)
            state.statuses = study_status(study.grid, state.attempts)
    report = (study.summaries if study else state.paths.summaries()).report
    with state.reading("stats.json", "no report is offered"):
        # An edit alters the protocol's hash, but a workflow removes any other protocol's report.
        if report.exists() and (edited or (study and study.stats())):
            state.report = report
    return state


def _planned_runs(state: StudyState, study: Study) -> list[WatchedRun]:
    runs = [WatchedRun(run.key, run.paths) for run in study.looks.runs() if run.arm.trained]
    if not any(run.paths.folder.exists() for run in runs) and _stored_runs(state.paths):
        state.problems.append(
            "No run of this plan has begun. The runs in its folder have other settings or code."
        )
    return runs


def _stored_runs(study: StudyPaths) -> list[WatchedRun]:
    """Without a plan: for each key, the run that wrote last."""
    found = dict(sorted(study.stored_runs(), key=lambda run: modified(run[1].curve)))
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
