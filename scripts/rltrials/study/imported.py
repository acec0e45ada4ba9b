"""An arm that is not run here: its scores come from old logs or a published table."""

import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rltrials.api.settings.base import digest
from rltrials.errors import UserError, about, abridged, suggest
from rltrials.importers.curve import Curve, MissingNames
from rltrials.importers.finding import list_files
from rltrials.importers.patterns import NoFiles, match_paths
from rltrials.importers.reading import Runs, read_logs
from rltrials.plan.model import ImportedLogs, Plan
from rltrials.plan.references import plain_task_name
from rltrials.storage.files import file_sha256
from rltrials.storage.plans import Registration
from rltrials.storage.runs import RUN_FAILED


class ImportedArm:
    """Its files are read only when they are needed, which no training job does."""

    def __init__(
        self,
        name: str,
        source: ImportedLogs,
        tasks: Mapping[str, str],
        plan: Plan,
        folder: Path,
        registration: Registration | None = None,
    ) -> None:
        """`tasks` holds the environment's name for each of the study's. `folder` is the plan's."""
        self.name, self.source, self._tasks, self._folder = name, source, tasks, folder
        self._plan, self._registration = plan, registration
        self.for_areas = plan.analysis.takes_areas(plan.hypotheses)

    def budget(self, task: str) -> int:
        """The step at which its logs are read."""
        plan = self._plan
        of_task = plan.suite[task].budget if plan.suite else None
        return plan.arms[self.name].budget or of_task or plan.budget or 0

    @cached_property
    def exists(self) -> bool:
        """Whether any of its paths names a file yet."""
        with about(f"arms.{self.name}.logs"):
            for given in self.source.files:
                with suppress(NoFiles):
                    return bool(match_paths(given, self._folder, []))
        return False

    @cached_property
    def is_awaited(self) -> bool:
        """Whether it is registered ahead of its files. Then only the seeds bind them."""
        arms = self._registration.entries[-1].protocol["arms"] if self._registration else {}
        logs = arms.get(self.name, {}).get("logs", {})
        is_registered = logs.get("files") == list(self.source.files)
        return logs["sha256"] is None if is_registered else not self.exists

    @cached_property
    def files_hash(self) -> str | None:
        """Of the names and contents of its files, once there are any."""
        if self.is_awaited and not self.exists:
            return None
        with about(f"arms.{self.name}.logs"):
            files = list_files(self.source, self._folder)
        names = [Path(os.path.relpath(file, self._folder)).as_posix() for file in files]
        return digest(dict(zip(names, map(file_sha256, files), strict=True)), length=32)

    @property
    def seed_count(self) -> int | None:
        """The most on any task, or None for a constant, such as a published mean."""
        if self.is_awaited:
            return len(self._plan.seeds)
        runs = {curve.run for curve in self.runs.curves}
        return max(Counter(task for _, seed, task in runs if seed).values(), default=None)

    @cached_property
    def runs(self) -> Runs:
        """Under the study's names for the arm and its tasks."""
        with about(f"arms.{self.name}.logs"):
            runs = self._read()
            if self.is_awaited:
                self._check_seeds(runs.curves)
        return runs

    def _check_seeds(self, curves: list[Curve]) -> None:
        """To drop a bad run, or to add runs until a test passes, would void the registration."""
        found = {curve.run for curve in curves}
        wanted = {(self.name, str(s), task) for s in self._plan.seeds for task in self._tasks}
        faults = {
            "they lack {}. Finish every registered run. One that failed for good needs a row with "
            f"1 in a column {RUN_FAILED}.": wanted - found,
            "they hold {}, which the registration does not list. Move those logs away, or amend "
            "`seeds`.": found - wanted,
        }
        for fault, runs in faults.items():
            if names := [f"seed {seed or '(blank)'} on {task}" for _, seed, task in sorted(runs)]:
                raise UserError(fault.format(abridged(names)))

    def _read(self) -> Runs:
        wanted = self.source.arm
        try:
            curves, warnings = read_logs(self.source, self._folder)
        except MissingNames:
            if wanted:
                raise
            curves, warnings = read_logs(self.source, self._folder, {"arm": self.name})
        arms = sorted({curve.names["arm"] for curve in curves})
        if len(arms) > 1 and not wanted:
            raise UserError(
                f"they hold several arms ({abridged(arms, 10, ', ')}). Choose one, as with "
                f"{self.source.option('arm', arms[0])}."
            )
        if wanted:
            if wanted not in arms:
                raise UserError(f"they hold no arm {wanted!r}. {suggest(wanted, arms)}")
            curves = [curve for curve in curves if curve.names["arm"] == wanted]
        tasks = self._matched(sorted({curve.run[2] for curve in curves}), warnings)
        renamed: list[Curve] = [
            replace(curve, names={**curve.names, "arm": self.name, "task": task})
            for task, theirs in tasks.items()
            for curve in curves
            if curve.run[2] == theirs
        ]
        return Runs(renamed, [f"In the logs of {self.name}: {warning}" for warning in warnings])

    def _matched(self, theirs: list[str], warnings: list[str]) -> dict[str, str]:
        """For each of the study's tasks, its name in the logs."""
        if theirs == [""] and len(self._tasks) == 1:
            return dict.fromkeys(self._tasks, "")
        matched: dict[str, str] = {}
        for task, id in self._tasks.items():
            alike = [
                name for name in theirs if plain_task_name(name) in map(plain_task_name, (task, id))
            ]
            exact = [name for name in (task, id) if name in theirs]
            if not exact and len(alike) != 1:
                raise UserError(
                    f"they have no scores on {task}. Their tasks are "
                    f"{abridged(theirs, 10, ', ') or 'unnamed'}. Name each task as the plan does, "
                    "in a column `task` or by {task} in the path."
                )
            found = (exact or alike)[0]
            if others := [other for other, name in matched.items() if name == found]:
                raise UserError(
                    f"their task {found} would count for both {others[0]} and {task}. Give each "
                    "its own scores, under the plan's name for it."
                )
            matched[task] = found
            if not exact:
                warnings.append(f"{found} was taken for {task}.")
        if unused := [name for name in theirs if name not in matched.values()]:
            warnings.append(
                f"These tasks are not in the study, and were left out: {abridged(unused)}."
            )
        return matched
