"""A study as its jobs see it: the grid, its registration, and where its files go."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from rltrials.api import plugins
from rltrials.api.component import Site
from rltrials.api.settings.base import digest, merge
from rltrials.api.user_code import import_from
from rltrials.errors import UserError, warn_once
from rltrials.migration.folder import migrate, readable, was_migrated
from rltrials.migration.releases import registered_defaults
from rltrials.migration.rescoring import set_aside_misread
from rltrials.plan.decision_rule import ANALYSIS_VERSION
from rltrials.plan.model import Plan
from rltrials.provenance.frozen_code import Freezer, Tree
from rltrials.storage.locks import is_held
from rltrials.storage.paths import (
    RunKey,
    RunPaths,
    StudyPaths,
    SummaryPaths,
    glob,
    registration_file,
)
from rltrials.storage.plans import FrozenCode, FrozenPlan, Registration
from rltrials.storage.runs import BestTrial, TunedRecord
from rltrials.storage.stats import Stats
from rltrials.study.grid import Grid
from rltrials.study.job_grid import JobGrid
from rltrials.study.loading import build_grid
from rltrials.study.looks import Looks
from rltrials.study.outline import outline_of
from rltrials.study.protocol import design_key, protocol
from rltrials.study.runs import Run
from rltrials.study.search import Search


@dataclass(frozen=True)
class Study:
    plan_file: Path
    grid: Grid
    registration: Registration | None
    command: tuple[str, ...] = ()
    """The words that reproduce it."""
    tree: Tree | None = None
    """The frozen code that it was built from, as in a job."""

    @property
    def plan(self) -> Plan:
        return self.grid.plan

    @property
    def registration_status(self) -> str:
        if self.registration is None:
            return "exploratory"
        return "amended" if self.registration.deviations else "registered"

    @property
    def paths(self) -> StudyPaths:
        return self.grid.paths

    @property
    def summaries(self) -> SummaryPaths:
        return self.paths.summaries(self.plan.exploratory)

    @cached_property
    def looks(self) -> Looks:
        return Looks(self.grid)

    @cached_property
    def protocol_key(self) -> str:
        """A hash of all that the summaries depend on."""
        content = {
            "design": design_key(self.grid),
            "analysis": ANALYSIS_VERSION,
            "question": self.plan.question,
            "registration": self.registration and self.registration.model_dump(),
            "edits": [edit.model_dump() for edit in self.grid.edits],
        }
        return digest(content)

    @property
    def protocol_file(self) -> Path:
        """Named by the key, so that the summaries are remade whenever that changes."""
        return self.summaries.protocol(self.protocol_key)

    def stats(self) -> Stats | None:
        """The content of stats.json, unless there is none for this protocol, or it was edited."""
        file = self.summaries.stats
        if not (self.protocol_file.exists() and file.exists()):
            return None
        try:
            return Stats.read(file)
        except UserError as error:
            warn_once(str(error))
            return None

    def site(
        self,
        device: str = "cpu",
        threads: int = 1,
        gpus: float = 0,
        keys: Mapping[str, object] | None = None,
    ) -> Site:
        """For work that is about to begin, in which a user's code may import more of its own.

        `keys` replace the plan's values of the keys that packages add.
        """
        import_from(self.grid.plan_folder)
        added = {key: getattr(self.plan, key) for key in plugins.plan_keys()} | dict(keys or {})
        added = {key: it.expanduser() if isinstance(it, Path) else it for key, it in added.items()}
        gpus = 0 if self.plan.device in ("cpu", "mps") else math.ceil(gpus)
        aliases = tuple(self.grid.naming.inputs.items())
        return Site(self.paths.inputs, device, threads, gpus, added, aliases=aliases)

    def run(self, name: str) -> Run:
        """With the settings that it trains with, also if tuning ended after the grid was built."""
        run = self.grid.runs.get(name) or self.grid.trials.get(name)
        if run is None:
            raise UserError(
                f"{name} is not a run of this plan. If a file outside the project was edited "
                "while the study ran, start the workflow again."
            )
        search = self.grid.searches.get(run.arm.name) if name in self.grid.runs else None
        if not search or search.winner:
            return run
        if search.winner_file.exists():
            values = BestTrial.read(search.winner_file).values
        elif run.paths.tuned.exists():  # The winner's file was deleted.
            values = TunedRecord.read(run.paths.tuned).values
        else:
            return run
        return run.with_learner(search.learner(values, run.arm.task))

    def search(self, name: str) -> Search:
        for search in self.grid.searches.values():
            if search.name == name:
                return search
        raise UserError(f"{name} is not a search of this plan. Start the workflow again.")

    def trained_run(self, key: RunKey) -> Run:
        if (run := self.grid.by_key.get(key)) and run.arm.trained:
            return self.run(run.name)
        suite = self.plan.suite
        raise UserError(
            f"The plan trains no run {key}. Its arms are {', '.join(self.grid.arms)}, and its "
            f"seeds {list(self.plan.seeds)}. "
            + (f"Name one of its tasks: {', '.join(suite)}." if suite else "It has no suite.")
        )

    @cached_property
    def _frozen(self) -> FrozenPlan:
        return FrozenPlan(
            plan_file=str(self.plan_file.absolute()),
            plan_nearby=os.path.relpath(self.plan_file.resolve(), self.paths.folder.resolve()),
            plan=self.plan.model_dump(mode="json", by_alias=True, exclude_unset=True),
            registration=self.registration,
            command=list(self.command),
            code=self.code,
        )

    @property
    def code(self) -> FrozenCode | None:
        """None if no arm has code of the user's."""
        if self.tree:
            return self.tree.code
        return self._freezer.frozen if self._freezer else None

    @cached_property
    def _freezer(self) -> Freezer | None:
        dependencies = self.grid.naming.project
        if self.tree or not dependencies.uses_code:
            return None
        parts = (it for arm in self.grid.played_arms() for it in (arm.environment, arm.learner))
        sources = (source for it in parts if it for source in it.sources().values())
        return Freezer(dependencies.project, sources, dependencies.data_files)

    @cached_property
    def frozen_file(self) -> Path:
        """Where jobs read the plan, so that editing it cannot disturb those that are queued."""
        content = self._frozen.model_dump_json(exclude={"outline"})
        return self.paths.frozen_plan(digest(content)).absolute()

    def migrate(self) -> None:
        """Before anything is written in its folder."""
        migrate(self.paths)
        if was_migrated(self.paths) and not is_held(self.paths.controller_lock):
            runs = ((run.arm, run.paths) for run in self.grid.runs.values())
            set_aside_misread(runs, self.grid.evaluation_key, self.looks.file(1))

    def freeze(self) -> Path:
        outline = outline_of(self.grid, self.looks.key, self.protocol_key)
        protocol(self.grid)  # It notes the files that an older registration holds.
        self.grid.remember()
        if self._freezer:
            overlays = (Path(word) for word in self.command if word.endswith((".yaml", ".yml")))
            registered = registration_file(self.plan_file, self.plan.study)
            self._freezer.store(self.paths, [self.plan_file, registered, *overlays])
        self._frozen.model_copy(update={"outline": outline}).write(self.frozen_file)
        return self.frozen_file

    def papers(self) -> set[Path]:
        """The `paper` of this plan and of each that has run here, as `--config` may set it once."""
        earlier = (FrozenPlan.read(path).plan for path in glob(self.paths.frozen_plan("*")))
        folders = [self.plan.paper, *(plan.get("paper") for plan in earlier)]
        return {Path(folder).expanduser() for folder in folders if folder}

    @classmethod
    def thaw(cls, path: Path, folder: Path | None = None, runs: Sequence[str] = ()) -> Self:
        """The study in a `frozen_file`. `folder` is the study's, if it may have been moved.

        A job that names its `runs` is spared the building of all others.
        """
        frozen = FrozenPlan.read(path)
        plan_file = frozen.find_plan(path)
        defaults = registered_defaults(frozen.registration)
        paths = StudyPaths(folder or path.absolute().parents[1])
        tree = Tree.of(frozen.code, paths, plan_file.resolve().parent) if frozen.code else None
        if tree:
            tree.enter()
        settings = merge(defaults, frozen.plan)
        build = partial(build_grid, plan_file, settings, [str(path)], folder, True, tree)
        grid = build(frozen.outline if runs else None)
        if isinstance(grid, JobGrid) and not all(map(grid.agrees_on, runs)):
            grid = build()
        return cls(plan_file, grid, frozen.registration, tuple(frozen.command), tree)

    @classmethod
    def stored(cls, folder: Path) -> Iterator[Self]:
        """The plans that have run in a study's folder, the newest first."""
        paths = readable(StudyPaths(folder))
        frozen = glob(paths.frozen_plan("*"))
        frozen.sort(key=lambda path: -path.stat().st_mtime)
        return (cls.thaw(path, paths.folder.absolute()) for path in frozen)

    @classmethod
    def of_run(cls, folder: Path) -> tuple[Self, Run]:
        """The study and the run that a run's folder belongs to, finished or not."""
        paths = RunPaths.at(folder)
        for study in cls.stored(paths.study):
            if paths.name in study.grid.runs and study.grid.runs[paths.name].arm.trained:
                return study, study.run(paths.name)
        raise UserError(
            f"{folder} is not the folder of a training run, such as "
            "results/STUDY/runs/ARM/SEED-HASH, or a file that its plan names has changed since."
        )
