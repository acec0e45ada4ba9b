"""All that a study's summaries take from its plan and its code, as data.

It is stored beside them. The summary jobs and `rltrials verify` both compute from it, so a folder
can be checked without the plan.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

from pydantic import ConfigDict, Field

import rltrials
from rltrials.analysis.design import Design, RunName
from rltrials.analysis.idle_training import idle_training
from rltrials.api.environment import Metric
from rltrials.plan.decision_rule import ANALYSIS_VERSION
from rltrials.storage.aliases import KeptEdit
from rltrials.storage.paths import RunKey
from rltrials.storage.plans import OtherResults, ProtocolRecord, RegistrationSummary
from rltrials.storage.records import Fields
from rltrials.storage.superseded import Superseded
from rltrials.study.comparability import comparability_warnings
from rltrials.study.protocol import compare_protocols, protocol
from rltrials.study.study import Study
from rltrials.study.versions import Versions
from rltrials.words import named

ImportedRow = tuple[str, str, str, int, float, bool]
"""Arm, seed, task, step, score, and whether the run has failed by then."""


class ScoredArm(Fields):
    """An `Arm` without its environment and its learner."""

    name: str
    task: str | None = None
    snapshots: tuple[int, ...]
    tasks: list[str]
    metrics: dict[str, Metric]
    runs: dict[str, int | None]
    """The seed of each, by name."""

    @property
    def steps(self) -> int:
        return self.snapshots[-1]


class ScoredRun(NamedTuple):
    arm: ScoredArm
    seed: int | None
    name: str

    @property
    def key(self) -> RunKey:
        return RunKey(self.arm.name, self.seed, self.arm.task)


class SearchFiles(Fields):
    """One arm's tuning, by paths in the study's folder."""

    trials: list[list[str]]
    winner: str
    lower_is_better: bool


class SummaryInputs(ProtocolRecord):
    model_config = ConfigDict(ser_json_inf_nan="strings")  # A metric may have no limit.

    version: str = rltrials.__version__
    rule: int
    """The version of the decision rule."""
    chosen: dict[str, Any]
    """The protocol without the settings that are at their defaults."""
    registration: RegistrationSummary | None
    evaluation_key: str
    design: Design
    arms: list[ScoredArm]
    looks: list[str] = Field(default_factory=list)
    searches: dict[str, SearchFiles] = Field(default_factory=dict)
    imported: list[ImportedRow] = Field(default_factory=list)
    awaited: list[str] = Field(default_factory=list)
    """The arms that were registered ahead of their logs."""
    other_results: list[OtherResults] = Field(default_factory=list)
    edits: list[KeptEdit] = Field(default_factory=list)
    versions: list[str] = Field(default_factory=list)
    """Sentences on packages that are unknown, or that had runs made again."""
    warnings: list[str] = Field(default_factory=list)
    same_runs: list[list[RunName]] | None = None
    """As found when the runs' curves and weights were at hand."""
    superseded: Superseded | None = None
    limits: list[str] = Field(default_factory=list)
    """What was not recorded, and so cannot be verified."""
    doubts: dict[str, str] = Field(default_factory=dict)
    """By arm, why its stored scores allow no verdict until the study is run again."""

    @classmethod
    def of(cls, study: Study, stage: int | None = None) -> Self:
        """With the runs of the stages up to this one, or of all that have been opened."""
        grid, relative, runs = study.grid, study.paths.relative, study.looks.runs(stage)
        seeds: dict[str, dict[str, int | None]] = {}
        for run in runs:
            seeds.setdefault(str(run.arm), {})[run.name] = run.seed
        (versions := Versions(grid)).require_alike()
        imported, warnings = _imported(study)
        registration = study.registration
        frozen, chosen = protocol(grid), protocol(grid, defaults=False)
        return cls(
            rule=ANALYSIS_VERSION,
            protocol=frozen,
            chosen=chosen,
            registration=registration and registration.summary(),
            runs=[run.name for run in runs],
            owners=grid.owners,
            evaluation_key=grid.evaluation_key,
            design=Design.of(study, stage),
            arms=[
                ScoredArm(
                    name=arm.name,
                    task=arm.task,
                    snapshots=arm.snapshots,
                    tasks=list(arm.tasks),
                    metrics=arm.metrics,
                    runs=seeds[str(arm)],
                )
                for arms in grid.by_task.values()
                for arm in arms
            ],
            looks=[
                relative(study.looks.file(look.number))
                for look in study.looks.taken(stage and stage - 1)
            ],
            searches={
                arm: SearchFiles(
                    trials=[
                        list(map(relative, search.files([number])))
                        for number in range(search.tuning.trials)
                    ],
                    winner=relative(search.winner_file),
                    lower_is_better=search.lower_is_better,
                )
                for arm, search in grid.searches.items()
            },
            imported=imported,
            awaited=[name for name, arm in grid.imported.items() if arm.is_awaited],
            edits=grid.edits,
            versions=list(versions.disclosures()),
            superseded=_superseded(study, frozen, chosen),
            warnings=[*comparability_warnings(grid, named), *idle_training(runs), *warnings],
        )

    def scored_runs(self) -> Iterator[ScoredRun]:
        return (ScoredRun(arm, seed, name) for arm in self.arms for name, seed in arm.runs.items())

    def with_seeds(self, seeds: Mapping[str, Sequence[int]]) -> Self:
        """With only these seeds of each arm, as at an earlier look."""
        arms = [
            arm.model_copy(
                update={
                    "runs": {n: s for n, s in arm.runs.items() if s in (None, *seeds[arm.name])}
                }
            )
            for arm in self.arms
        ]
        kept = {
            name: [seed for seed in own if seed in seeds[name]]
            for name, own in (self.design.seeds or {}).items()
        }
        same = self.same_runs and [
            [run for run in group if int(run[1]) in seeds[run[0]]] for group in self.same_runs
        ]
        design = replace(self.design, seeds=kept)
        return self.model_copy(update={"arms": arms, "design": design, "same_runs": same})

    def _dump(self, exclude: Any) -> dict[str, Any]:
        return json.loads(self.model_dump_json(exclude=exclude, by_alias=True))


def _superseded(study: Study, frozen: dict[str, Any], chosen: dict[str, Any]) -> Superseded | None:
    """Only of this protocol. After an amendment, a verdict may differ for that reason."""
    file = study.summaries.superseded
    stored = Superseded.read(file) if file.exists() else None
    return stored if stored and not compare_protocols(stored.protocol, frozen, chosen) else None


def _imported(study: Study) -> tuple[list[ImportedRow], list[str]]:
    rows: list[ImportedRow] = []
    warnings = []
    for arm in study.grid.imported.values():
        from rltrials.analysis.logs import imported_rows

        table = imported_rows(arm)
        warnings += table.warnings
        row: Any
        for row in table.of(arm.source.key).itertuples():
            failed = bool(getattr(row, "failed", False))
            rows.append((arm.name, row.seed, row.task, row.step, row.value, failed))
    return rows, warnings
