"""Gathers what a study's files say now. A bad file costs only its own part."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from PIL import Image

from rltrials.api.figures.palette import ArmStyle, arm_styles
from rltrials.errors import UserError, explain
from rltrials.plan.model import Plan
from rltrials.report.problems import Problem
from rltrials.storage.aliases import AliasTable
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.paths import RunKey, RunPaths, StudyPaths
from rltrials.storage.presentation import Presentation
from rltrials.storage.runs import LiveRecord
from rltrials.study.looks import Looks
from rltrials.study.outline import StoredGrid, modified
from rltrials.watch.caveats import caveats, current_report
from rltrials.watch.dashboard.curve_reader import RecordedCurve, cached_curve
from rltrials.watch.dashboard.curves import Frames
from rltrials.watch.progress import Progress
from rltrials.watch.status import RunStatus, current_problems, study_status


@dataclass
class WatchedRun:
    """A training run. Its key has the labels of its arm and its task."""

    key: RunKey
    paths: RunPaths
    curve: RecordedCurve = field(default_factory=RecordedCurve)
    live: LiveRecord | None = None
    screen: bytes | None = None

    @property
    def has_begun(self) -> bool:
        return bool(self.live or len(self.curve.frame))


@dataclass
class StudyState:
    """One study at one moment."""

    paths: StudyPaths
    grid: StoredGrid | None = None
    """None if its plan cannot be read."""
    runs: list[WatchedRun] = field(default_factory=list)
    statuses: list[RunStatus] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    report: Path | None = None
    caveats: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """With reading its files."""
    presentation: Presentation = field(default_factory=Presentation)

    @property
    def exploratory(self) -> bool:
        return bool(self.grid and self.grid.plan.exploratory)

    @property
    def summary(self) -> str:
        """How far the study has come."""
        if not (self.grid and self.statuses):
            return ""
        return Progress(self.grid).sentences(self.statuses, self.attempts)

    @property
    def failures(self) -> list[Problem]:
        """Of each job that needs attention, and of each run that counts as failed."""
        if not self.grid:
            return []
        return current_problems(self.grid, self.statuses, self.attempts) + [
            Problem(
                f"{status.run.key} failed.",
                status.failure.reason,
                status.log or status.run.paths.folder,
                "It scores the floor.",
            )
            for status in self.statuses
            if status.failure
        ]

    @property
    def warnings(self) -> dict[str, list[str]]:
        """What the jobs of each run have warned of."""
        found: dict[str, list[str]] = defaultdict(list)
        for attempt in self.attempts:
            known = found[attempt.run]
            known.extend(text for text in attempt.warnings if text not in known)
        return found

    @property
    def styles(self) -> dict[str, ArmStyle]:
        """Those of the trained arms by their labels, as in the report."""
        return self._styles(run.key.arm for run in self.runs)

    @property
    def all_styles(self) -> dict[str, ArmStyle]:
        """With those of the arms and baselines that train nothing."""
        runs = self.grid.runs.values() if self.grid else ()
        return self._styles(self.presentation.label(run.arm.name) for run in runs)

    def _styles(self, labels: Iterable[str]) -> dict[str, ArmStyle]:
        shown, running = self.presentation, dict.fromkeys(labels)
        known = {shown.label(name): name for name in shown.arms}
        names = [*shown.arms, *(label for label in running if label not in known)]
        styles = arm_styles(names, shown.baselines, shown)
        return {label: styles[known.get(label, label)] for label in running}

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


def read_state(folder: Path, named: Callable[[], Plan] | None = None) -> StudyState:
    """It imports none of the study's code, so runs are shown as they were when they began."""
    state = StudyState(StudyPaths(folder))
    outcome = "runs are taken from their folders, without status, and colours may differ"
    with state.reading("The plan that last ran here", f"{outcome} from the report's"):
        grid = StoredGrid(folder)
        state.grid, state.runs = grid, _planned_runs(state, grid)
    state.runs = state.runs or _stored_runs(state.paths)
    for run in state.runs:
        _read_run(state, run)
    files = state.paths.summaries(state.exploratory)
    if state.grid:
        with state.reading("An attempt's record", "there is no status"):
            state.attempts = read_attempts(state.paths, state.grid.owners)
            state.statuses = study_status(state.grid, state.attempts)
        state.report, given = current_report(state.grid), None
        with state.reading("The plan that you named", "it may differ from the one that ran"):
            given = named() if named else None
        with state.reading("The registration", "it may have been amended since this ran"):
            state.caveats += caveats(state.grid, state.statuses, given)
    elif files.report.exists() and files.protocols():
        state.report = files.report
    if files.presentation.exists():
        with state.reading("presentation.json", "names and colours may differ from the report's"):
            state.presentation = Presentation.read(files.presentation)
    for run in state.runs:
        (arm, seed, task), label = run.key, state.presentation.label
        run.key = RunKey(label(arm), seed, task and label(task))
    return state


def _planned_runs(state: StudyState, grid: StoredGrid) -> list[WatchedRun]:
    runs = [WatchedRun(run.key, run.paths) for run in Looks(grid).runs() if run.arm.trained]
    if not any(run.paths.folder.exists() for run in runs) and _stored_runs(state.paths):
        state.problems.append(
            "No run of this plan has begun. The runs in its folder have other settings or code."
        )
    return runs


def _stored_runs(study: StudyPaths) -> list[WatchedRun]:
    """Without a plan: for each key, the run that wrote last."""
    runs = sorted(study.stored_runs(), key=lambda run: modified(run[1].curve))
    owners = {}
    with suppress(UserError):  # Without them, each run has the name of its folder.
        owners = AliasTable.of(study).owners
    found = {key.owned_by(owners.get(run.name)): run for key, run in runs}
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
