"""The scores that count, and those among them that a claim is judged on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

from rltrials.analysis.area import areas
from rltrials.analysis.copies import counting_once, same_on, same_with, without_repeats
from rltrials.analysis.design import Design
from rltrials.analysis.normalization import normalized, reference_scores
from rltrials.analysis.scores import ArmScores, ScoreTable, scores_by_arm
from rltrials.errors import UserError
from rltrials.plan.decision_rule import Analysis
from rltrials.plan.factors import contrast
from rltrials.plan.hypotheses import Hypothesis
from rltrials.storage.stats import (
    Interval,
)

Arms = Mapping[str, ArmScores]


class Measured(NamedTuple):
    arms: Arms
    snapshots: int | None
    """Those that an area is the mean over."""
    fault: str
    """Why the arms' scores are not alike, if so."""


def require_seeds_for(claim: Hypothesis, name: str, arm: ArmScores) -> None:
    """Given the arm on the claim's tasks."""
    if claim.faster_than:
        fix = "Give the hypothesis one task, or use `beats` with `score: area`."
        arm.require_shared_seeds(name, f"hypothesis {claim.id}: faster_than", fix)


def require_seeds_to_exclude(name: str, arm: ArmScores, analysis: Analysis) -> None:
    if analysis.exclude_unstable:
        arm.require_shared_seeds(name, "analysis.exclude_unstable", "Leave this key out.")


class Counted(NamedTuple):
    """A study's scores as they count: each run once, and normalised if the plan says so."""

    rows: ScoreTable
    episodes: ScoreTable | None
    """The final ones, which verdicts over questions need."""
    design: Design
    runs: Arms
    """On the plan's own metric and the pooled tasks. Any others are taken from `rows`."""
    raw: Arms
    """On all tasks."""
    references: dict[str, Interval]

    @classmethod
    def of(cls, rows: ScoreTable, episodes: ScoreTable | None, design: Design) -> Self:
        raw = scores_by_arm(rows, design.metric, design.raw())
        for claim in (it for it in design.hypotheses if it.metric and design.seeds is None):
            own = rows.on_tasks(design.tasks_of(claim, raw[design.names[0]].tasks))
            only = replace(design.raw(), arms=list(contrast(claim, design.cells)), baselines=[])
            same = same_with(raw, scores_by_arm(own, claim.metric or "", only), design)
            design = replace(design, same_runs=[*design.same_runs, *same])
        design = counting_once(raw, design)
        if design.repeats:
            rows = without_repeats(rows, design)
            episodes = episodes and without_repeats(episodes, design)
            raw = scores_by_arm(rows, design.metric, design.raw())
        if references := reference_scores(rows, design):
            design = replace(design, references=references)  # With numbers for baselines' names.
            rows = normalized(rows, references, design.metric)
            episodes = episodes and normalized(episodes, references, design.metric)
        runs, tasks = raw, raw[design.names[0]].tasks
        if (pooled := design.pooled_tasks(tasks)) != tasks or references:
            runs = scores_by_arm(rows.on_tasks(pooled), design.metric, design)
        return cls(rows, episodes, design, runs, raw, references)

    @property
    def tasks(self) -> list[str]:
        return self.raw[self.design.names[0]].tasks

    @property
    def pooled_tasks(self) -> list[str]:
        return self.runs[self.design.names[0]].tasks

    def of_arm(self, name: str) -> ArmScores:
        """As a claim on that arm alone has it."""
        claim = self.design.analysis.as_judged(Hypothesis(id=name, arm=name, at_least=0))
        arms, _, fault = self.of_claim(claim)
        if fault:
            raise UserError(fault)
        return arms[name]

    def of_claim(self, claim: Hypothesis) -> Measured:
        """What a claim is judged on: its metric, its tasks, and each run's score on these."""
        design, names = self.design, list(contrast(claim, self.design.cells))
        metric, tasks = claim.metric or design.metric, design.tasks_of(claim, self.tasks)
        arms = {name: self.runs[name] for name in names}
        if (metric, tasks) != (design.metric, self.pooled_tasks):
            # Another metric need only exist for these arms, at the steps that the claim uses.
            rows = self.rows.on_tasks(tasks)
            rows = rows if claim.faster_than or claim.score == "area" else rows.final()
            arms = scores_by_arm(rows, metric, replace(design, arms=names, baselines=[]))
        for name, arm in arms.items():
            require_seeds_for(claim, name, arm)
        fault = next(same_on(arms, tasks, design), "") if tasks != self.tasks else ""
        if claim.score != "area":
            return Measured(arms, None, fault)
        arms, snapshots, unlike = areas(arms, design.sign(metric), design)
        return Measured(arms, snapshots, fault or unlike)
