"""The results in a folder, as statistics, tables and policies."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from rltrials.analysis.answers import joined, run_answers
from rltrials.analysis.score_tables import read_score_table
from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.api.user_code import import_from
from rltrials.errors import UserError
from rltrials.export.load_policy import CallablePolicy
from rltrials.migration.folder import readable
from rltrials.migration.pickles import old_classes
from rltrials.plan.decision_rule import ANALYSIS_VERSION
from rltrials.report.ledger import COLUMNS
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.curves import read_curve
from rltrials.storage.files import text_sha256
from rltrials.storage.paths import RunKey, StudyPaths, SummaryPaths
from rltrials.storage.plans import ProtocolRecord
from rltrials.storage.stats import Stats
from rltrials.study.outline import StoredGrid
from rltrials.study.runs import Run
from rltrials.study.study import Study


class StoredResults:
    """A table is read when it is asked for. Only `policy` needs the code that a plan names."""

    def __init__(self, folder: Path) -> None:
        self._folder, place = folder, folder.absolute()  # A notebook may move to another.
        self._paths = StudyPaths(place)
        if (parent := StudyPaths(place.parent)).summaries(exploratory=True).folder == place:
            self._paths = parent if _is_study(parent) else self._paths
        self.is_study = _is_study(self._paths)
        """Otherwise it is a saved analysis."""
        if not (self.is_study or SummaryPaths(place).stats.exists()):
            raise UserError(f"No study has run in {folder}. Name a folder such as results/STUDY.")
        self._place, exploratory = place, self._paths.folder != place
        self._paths = readable(self._paths)
        self.files = self._paths.summaries(exploratory)
        self.notes: list[str] = []
        self._protocols = self.files.protocols()

    @cached_property
    def stats(self) -> Stats:
        """Those of an earlier decision rule are computed again, by today's."""
        file = self._existing(self.files.stats)
        if not (inputs := self._outdated()):
            return self._current(Stats.read(file))
        from rltrials.analysis.summaries import Summaries

        for doubt in inputs.doubts.values():
            raise UserError(f"There are no verdicts until the study is run again, as {doubt}.")
        return Summaries(inputs, self._paths).stats()

    def scores(self) -> pd.DataFrame:
        return self._table(self.files.scores)

    def episodes(self) -> pd.DataFrame:
        return self._table(self.files.episodes)

    def curves(self) -> pd.DataFrame:
        rows = [
            key._asdict() | row
            for key, name in self._runs.items()
            if (curve := self._paths.run(name).curve).exists()
            for row in read_curve(curve)
        ]
        return pd.DataFrame(rows, columns=None if rows else [*RunKey._fields, "step"])

    def answers(self) -> pd.DataFrame:
        """In an unfinished study, those of the snapshots that have been scored."""
        if self._protocol:
            inputs = SummaryInputs.read(self._protocols[0])
            evaluation, runs = inputs.evaluation_key, {r.name: r.key for r in inputs.scored_runs()}
        else:
            grid = StoredGrid(self._paths.folder)
            evaluation, runs = grid.evaluation_key, {n: r.key for n, r in grid.runs.items()}
        return joined(run_answers(runs[name], self._paths.run(name), evaluation) for name in runs)

    def ledger(self) -> pd.DataFrame:
        attempts = [attempt.model_dump() for attempt in self._attempts()]
        return pd.DataFrame(attempts, columns=list(COLUMNS)).astype({"seed": "Int64"})

    def write(self, target: SummaryPaths) -> None:
        """A study's report is copied, since making it anew would take the plan's code."""
        from rltrials.report.html import is_page_of
        from rltrials.report.without_plan import copy_summaries

        stats, files = self.stats, self.files
        if target.folder.resolve() == self._place.resolve():
            raise UserError(f"These results are in {target.folder} already. Name another folder.")
        outdated = self._outdated()
        if outdated or not is_page_of(self._existing(files.report), stats.sha256):
            cause = "follows an earlier decision rule" if outdated else "was edited or is outdated"
            raise UserError(
                f"{self._folder / files.report.name} {cause}. Make it again with rltrials.run or "
                "rltrials.analyze. That trains nothing."
            )
        design = SummaryInputs.read(self._protocols[0]).design if self._protocols else None
        copy_summaries(files, target, stats, design)

    def _current(self, stats: Stats) -> Stats:
        record = self._protocol
        if stats.analysis.version != ANALYSIS_VERSION or (record and record.basis != stats.basis):
            raise UserError(
                f"{self._folder / self.files.stats.name} is of other scores, or of another "
                "decision rule. Make it again with rltrials.run or rltrials.analyze. That trains "
                "nothing."
            )
        return stats

    def _outdated(self) -> SummaryInputs | None:
        """What the statistics are made from, if an earlier decision rule made the stored ones."""
        inputs = SummaryInputs.read(self._protocols[0]) if self._protocol else None
        return inputs if inputs and inputs.rule < ANALYSIS_VERSION else None

    def policy(self, arm: str, seed: int, task: str | None = None) -> "RunPolicy":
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
        protocols = self.files.protocols()
        if self._protocols not in ([], protocols):
            raise UserError(
                f"The study in {self._folder} was run with another plan since these results were "
                "loaded. Load it again. To keep both, give each plan a `study` of its own."
            )
        self._protocols = protocols
        return ProtocolRecord.read(protocols[0]) if protocols else None

    def _existing(self, path: Path) -> Path:
        if not path.exists():
            cause = "the study is unfinished. Run it to its end"
            cause = cause if self.is_study else "this is an analysis, which was saved without it"
            raise UserError(f"{self._folder / path.name} is missing, as {cause}.")
        return path

    def _table(self, path: Path) -> pd.DataFrame:
        named = self._folder / self._existing(path).name
        hashes = record.files if (record := self._protocol) else {}
        if hashes.get(self._paths.relative(path)) not in (None, text_sha256(path)):
            raise UserError(
                f"{named} was edited, so it may not follow from the evaluations. Run the study "
                "again, which rebuilds it and trains nothing."
            )
        return read_score_table(path)


def _is_study(paths: StudyPaths) -> bool:
    return any(paths.attempt_files()) or bool(paths.summaries().protocols())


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
