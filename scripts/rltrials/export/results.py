"""A study's results as tables and policies, for a notebook."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from rltrials.analysis.score_tables import read_score_table
from rltrials.api.user_code import import_from
from rltrials.errors import UserError
from rltrials.export.load_policy import CallablePolicy
from rltrials.migration.folder import readable
from rltrials.migration.pickles import old_classes
from rltrials.report.ledger import COLUMNS
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.curves import read_curve
from rltrials.storage.files import text_sha256
from rltrials.storage.paths import RunKey, StudyPaths
from rltrials.storage.plans import ProtocolRecord
from rltrials.study.runs import Run
from rltrials.study.study import Study


def load(folder: str | PathLike[str]) -> "Results":
    """The results in a study's folder, such as `results/STUDY` or its `exploratory` folder."""
    return Results(Path(folder).expanduser())


class Results:
    """Each table is read when it is first used. Only `policy` needs the code that a plan names.

    A `scores.csv` or `episodes.csv` that was edited is refused.
    """

    def __init__(self, folder: Path) -> None:
        self._paths = StudyPaths(folder)
        if (parent := StudyPaths(folder.parent)).summaries(exploratory=True).folder == folder:
            self._paths = parent if any(parent.attempt_files()) else self._paths
        if not any(self._paths.attempt_files()):
            raise UserError(f"No study has run in {folder}. Name a folder such as results/STUDY.")
        self._folder, exploratory = folder, self._paths.folder != folder
        self._paths = readable(self._paths)
        self._summaries = self._paths.summaries(exploratory)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each arm, seed, task and snapshot, with raw scores."""
        return self._table(self._summaries.scores)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each evaluation episode of the final policies."""
        return self._table(self._summaries.episodes).astype({"episode": int})

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each update of each run. `task` is missing where a run plays all tasks."""
        rows = [
            key._asdict() | row
            for key, name in self._runs.items()
            if (curve := self._paths.run(name).curve).exists()
            for row in read_curve(curve)
        ]
        return pd.DataFrame(rows, columns=None if rows else [*RunKey._fields, "step"])

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """A row for each attempt at a job."""
        attempts = [attempt.model_dump() for attempt in self._attempts()]
        return pd.DataFrame(attempts, columns=list(COLUMNS)).astype({"seed": "Int64"})

    def policy(self, arm: str, seed: int, task: str | None = None) -> "RunPolicy":
        """The final policy of a run."""
        if (key := RunKey(arm, seed, task)) not in self._runs:
            arms, seeds, tasks = (dict.fromkeys(k[i] for k in self._runs) for i in range(3))
            raise UserError(
                f"There is no run {key}. The arms are {list(arms)}, the seeds {list(seeds)}, and "
                f"the tasks {list(tasks)}."
            )
        return RunPolicy(*Study.of_run(self._paths.run(self._runs[key]).folder))

    @cached_property
    def _runs(self) -> dict[RunKey, str]:
        """Those behind the scores, or in an unfinished study the newest of each key."""
        scored = set(record.runs) if (record := self._protocol) else None
        return {
            RunKey(attempt.arm, attempt.seed, attempt.task): attempt.run
            for attempt in self._attempts()
            if attempt.job == "train" and attempt.arm and (scored is None or attempt.run in scored)
        }

    def _attempts(self) -> list[Attempt]:
        """Under the names that the scores have, though a later plan may have changed them."""
        return read_attempts(self._paths, record.owners if (record := self._protocol) else None)

    @property
    def _protocol(self) -> ProtocolRecord | None:
        protocols = self._summaries.protocols()
        return ProtocolRecord.read(protocols[0]) if protocols else None

    def _table(self, path: Path) -> pd.DataFrame:
        named = self._folder / path.name
        if not path.exists():
            raise UserError(f"{named} is missing, as the study is unfinished. Run it to its end.")
        hashes = record.files if (record := self._protocol) else {}
        if hashes.get(self._paths.relative(path)) not in (None, text_sha256(path)):
            raise UserError(
                f"{named} was edited, so it may not follow from the evaluations. Run the study "
                "again, which rebuilds it and trains nothing."
            )
        table = read_score_table(path)
        if not table.seed.str.fullmatch(r"\d*").all():  # Imported logs may name their runs.
            return table
        seeds = pd.array([int(seed) if seed else None for seed in table.seed], dtype="Int64")
        return table.assign(seed=seeds)


class RunPolicy(CallablePolicy):
    """The final policy of a run. Call it with an observation to get an action."""

    def __init__(self, study: Study, run: Run) -> None:
        self._arm, self._site = arm, site = run.arm, study.site()
        if failure := study.grid.failure(run):
            raise UserError(f"{run.key} failed, so it has no final policy. {failure.reason}")
        assert arm.learner is not None
        greedy = study.plan.evaluation.actions == "greedy"
        with old_classes():
            self._policy = arm.learner.policy(
                arm.environment, site, run.snapshot(arm.steps), greedy, True
            )
        self._run = run
        self.reset()

    @property
    def _seed(self) -> int:
        return self._run.seed or 0

    def make_environment(self, task: str | None = None) -> Any:
        """The environment that it was evaluated in, on the first task unless one is named."""
        tasks = self._arm.tasks
        if (task := task or next(iter(tasks))) not in tasks:
            raise UserError(f"This policy has no task {task!r}. Choose from: {', '.join(tasks)}.")
        import_from(self._arm.environment.plan_folder)
        return self._playing(self._arm.environment.make(self._site, tasks[task]))
