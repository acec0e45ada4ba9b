"""What the Snakefile and its rules ask about a study."""

import os
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rltrials.api.settings.base import digest
from rltrials.errors import UserError, exit_on_user_error
from rltrials.jobs.devices import PARTS, visible_gpus
from rltrials.report.figures.catalog import study_figures
from rltrials.storage.attempts import read_attempts
from rltrials.storage.paths import FIGURE_FORMATS, PREPARED
from rltrials.study.runs import Run
from rltrials.workflow.batches import Batches
from rltrials.workflow.cluster import check_cluster, require_shared_files, scheduler_resources
from rltrials.workflow.finished_work import outdated_rule
from rltrials.workflow.graph import needs
from rltrials.workflow.loading import FROZEN_PLAN, load_study
from rltrials.workflow.machine import memory_mb
from rltrials.workflow.snakemake_adapter import Snakemake
from rltrials.workflow.software import Software

Wildcards = Any


class StudyDag:
    """Loads and checks the plan. The arguments are the Snakefile's globals of those names."""

    def __init__(self, workflow: Any, config: dict[str, Any], rules: Any, checkpoints: Any) -> None:
        self.snakemake, self._checkpoints = Snakemake(workflow, rules), checkpoints
        with exit_on_user_error():
            require_shared_files(self.snakemake)
            self.study = load_study(self.snakemake, config)
        if self.snakemake.is_controller:
            self.snakemake.before_dag(self._limit_jobs)
        self.grid, self.paths, self.summaries = (
            self.study.grid,
            self.study.paths,
            self.study.summaries,
        )
        self.evaluation_key, self.protocol = self.grid.evaluation_key, self.study.protocol_file
        self.batches = Batches(self.study, self.snakemake)
        self.software = Software(self.study, self.snakemake)
        self.figure_names = list(study_figures(self.grid))
        # With wildcards, for the rules.
        self.run, self.baseline, self.trial, self.either = (
            self.paths.run(f"{group}/{{arm}}/{{run}}")
            for group in ("runs", "baselines", "trials", "{group}")
        )
        self.look = self.study.looks.file("{look}")
        self.log = self.paths.summaries().log

    @exit_on_user_error()
    def _limit_jobs(self) -> None:
        """Snakemake counts only the resources that it is given a total of."""
        snakemake, plan = self.snakemake, self.study.plan
        if snakemake.on_cluster:
            check_cluster(plan, snakemake)
            return
        shared = any(plan.gpus(stage) % 1 for stage in ("train", "evaluate"))
        if shared and (gpus := snakemake.offered_gpus or len(visible_gpus())):
            snakemake.set_total("gpu_permille", PARTS * gpus)
        # A total would also bind the rules of a module's importer.
        if not snakemake.is_module and snakemake.total("mem_mb") is None:
            snakemake.set_total("mem_mb", memory_mb())

    def uses_gpus(self) -> bool:
        offered = bool(self.snakemake.offered_gpus)
        return any(self.study.plan.gpus(stage, offered) for stage in ("train", "evaluate"))

    def job(self, wildcards: Wildcards, output: Any) -> str:
        """How every job's command begins. As printed, it can be run by hand.

        Snakemake repeats no job for a change in a parameter that is derived from its `output`.
        """
        frozen = self.study.frozen_file if self.snakemake.is_controller else os.environ[FROZEN_PLAN]
        return shlex.join([self.software.python, "-P", "-m", "rltrials.jobs", str(frozen)])

    def others(self, rule: str) -> Callable[[Wildcards, Any], str]:
        """How the command of a job ends that takes several runs. As for `job`, it has `output`."""
        return lambda wildcards, output: self.batches.words(rule, wildcards)

    def everything(self, wildcards: Wildcards) -> list[Path]:
        summaries = self.summaries
        files = [*self.evaluations(), summaries.ledger_csv, summaries.ledger_md]
        if self.grid.partial:
            return files
        tables = [summaries.scores, summaries.episodes, summaries.stats]
        return [*files, *tables, summaries.report, *self.figures()]

    def runs(self, stage: int | None = None) -> list[Run]:
        """Those of the stages up to this one, or of all. Snakemake first takes the looks."""
        looks = self.study.looks
        for number in range(1, stage or looks.stages.looks + 1) if looks.stages else ():
            self._checkpoints.look.get(look=number)
            if not looks.taken(number)[-1].continuing:
                if stage:
                    raise UserError(f"The study ended at look {number}, so it has no look {stage}.")
                break
        return looks.runs(stage)

    def stage(self, wildcards: Wildcards) -> list[Path]:
        """The inputs of a look."""
        with exit_on_user_error():
            if not self.study.looks.stages:
                raise UserError("The plan has no `stages`, so it takes no looks.")
            self.runs(int(wildcards.look))
        return self._needs("look", wildcards.look)

    def evaluations(self) -> list[Path]:
        """A look needs every run of its stage, so a part of the grid takes none."""
        runs = self.study.looks.selected() if self.grid.partial else self.runs()
        return list(map(self.grid.evaluation_file, runs))

    def scored_evaluations(self, wildcards: Wildcards) -> list[Path]:
        """The inputs of `scores`, which runs again whenever the plan or a stored file differs."""
        # Snakemake's triggers go blind when one output is new, or when `.snakemake/` is lost.
        if rule := outdated_rule(self.study):
            self.snakemake.force(rule)
        looks, evaluations = self.study.looks, list(map(self.grid.evaluation_file, self.runs()))
        # Snakemake makes a deleted file again only if a job that it needs names it.
        tuning = [run.paths.trial for run in self.grid.trials.values()]
        tuning += [search.winner_file for search in self.grid.searches.values()]
        return [*evaluations, *tuning, *(looks.file(look.number) for look in looks.taken())]

    def figures(self) -> list[Path]:
        names = self.figure_names
        return [self.summaries.figure(name, suffix) for name in names for suffix in FIGURE_FORMATS]

    def inputs(self, job: str, target: str) -> Callable[[Wildcards], list[Path]]:
        """`target` is as in the job's command, with wildcards."""
        return lambda wildcards: self._needs(job, target.format(**wildcards))

    def prepared(self) -> Path:
        return self.paths.inputs / "{input}" / PREPARED

    def asks_only_for_ledger(self) -> bool:
        targets = self.snakemake.targets
        return bool(targets) and all(target.stem == "ledger" for target in targets)

    def ledger_inputs(self, wildcards: Wildcards) -> list[Path]:
        """Asked for by itself, the ledger of an unfinished study waits for nothing."""
        return [] if self._wants_ledger_now() else self.evaluations()

    def ledger_state(self, wildcards: Wildcards) -> str:
        if not self._wants_ledger_now():
            return "finished"
        return digest([attempt.model_dump() for attempt in read_attempts(self.paths)])

    def _wants_ledger_now(self) -> bool:
        if not self.asks_only_for_ledger():
            return False
        looks = self.study.looks
        return looks.pending or not all(
            self.grid.evaluation_file(run).exists() for run in looks.selected()
        )

    def priority(self, group: str) -> Callable[[Wildcards], float]:
        """Seed by seed, so that every arm soon shows its speed and its faults.

        A baseline goes before the runs of its seed, since it tells what an evaluation costs. None
        is above an evaluation's 1, or below 0, where Snakemake's schedulers would not choose it.
        """
        places = {seed: place for place, seed in enumerate(self.study.plan.seeds)}

        def priority(wildcards: Wildcards) -> float:
            seed = self._run(group, wildcards).seed
            place = 0 if seed is None else 2 * places[seed]
            return 1 / (place + (2 if group == "runs" else 1))

        return priority

    def threads(self, stage: str) -> int:
        return getattr(self.study.plan.resources, stage).threads

    def resources(self, stage: str, group: str, rule: str = "") -> dict[str, Any]:
        """A stage's resources, under the names that Snakemake and its executors use.

        Those of a `rule` that trains batches have the memory of the further runs.
        """
        asked, snakemake = getattr(self.study.plan.resources, stage), self.snakemake
        gpus = partial(self._gpus, stage, group)
        return {
            "mem_mb": lambda w: asked.mem_mb + (self.batches.extra_mb(rule, w) if rule else 0),
            "runtime": asked.runtime,
            # A cluster that is asked through gres must not get --gpus as well.
            "gpu": lambda w: 0 if asked.gres and snakemake.on_cluster else int(gpus(w)),
            "gpu_permille": lambda w: int(gpus(w) % 1 * PARTS),  # Snakemake counts whole numbers.
        } | scheduler_resources(asked, gpus if self.uses_gpus() else None)

    def gpus(self, stage: str, group: str) -> Callable[..., float]:
        """Those in a job's command. `--set-resources` may grant more than the plan asks for."""
        return lambda wildcards, output, resources: (
            resources.gpu or self._gpus(stage, group, wildcards)
        )

    def _gpus(self, stage: str, group: str, wildcards: Wildcards) -> float:
        if not self._run(group, wildcards).arm.needs_device(stage):
            return 0
        return self.study.plan.gpus(stage, offered=bool(self.snakemake.offered_gpus))

    @exit_on_user_error()
    def _needs(self, job: str, target: str) -> list[Path]:
        return [node.output for node in needs(self.study, job, target)]

    def _run(self, group: str, wildcards: Wildcards) -> Run:
        """`group` may be a wildcard. `inputs` has by now refused a name that the plan lacks."""
        name = f"{group}/{{arm}}/{{run}}".format(**wildcards)
        return self.grid.runs.get(name) or self.grid.trials[name]
