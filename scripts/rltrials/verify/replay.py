"""The checks that need a study's plan and its code. They write nothing."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from rltrials.analysis.evaluations import read_evaluation
from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.api.user_code import user_code_errors
from rltrials.errors import UserError, abridged
from rltrials.jobs.devices import claim_device, device_for
from rltrials.migration.pickles import old_classes
from rltrials.provenance.machine import instruction_set
from rltrials.storage.paths import StudyPaths
from rltrials.study.runs import Run
from rltrials.study.study import Study
from rltrials.verify.findings import Findings, differences


def check_plan(inputs: SummaryInputs, study: Study) -> None:
    """A run's name is a hash of its settings, its code and its data."""
    grid, name = study.grid, study.plan_file
    keys = {name: run.key for name, run in grid.runs.items()}
    if others := [run.name for run in inputs.scored_runs() if keys.get(run.name) != run.key]:
        raise UserError(
            f"{name} does not give the runs {abridged(others, 3)}. Its settings, its overlays, its "
            "code or its data differ from those that were run."
        )
    if grid.edits != inputs.edits:
        raise UserError(
            f"{grid.paths.aliases} lists other edits than the summaries do. Run the study again."
        )
    if grid.evaluation_key != inputs.evaluation_key:
        raise UserError(f"{name} evaluates with other settings than those that were run.")
    if inputs.design.held_out.by_arm not in ({}, grid.held_out.by_arm):
        raise UserError(f"{name} holds out other tasks than the summaries do.")
    if SummaryInputs.of(study).imported != inputs.imported:
        raise UserError(f"The logs that {name} imports give other scores than the summaries hold.")


def chosen_runs(study: Study, patterns: Sequence[str]) -> list[Run]:
    runs = {f"{run.arm.name}/{run.key.stem}": run for run in study.looks.runs()}
    if patterns and not runs:
        raise UserError(
            "--replay: every arm of this study was imported from logs, so there is no policy to "
            "play. Leave this option out."
        )
    chosen: dict[str, Run] = {}
    for pattern in patterns:
        found = [n for n in runs if fnmatchcase(n, pattern) or fnmatchcase(n, f"{pattern}/*")]
        if not found:
            raise UserError(
                f"--replay {pattern} matches no run. Name an arm, or one of "
                f"{abridged(list(runs), 5, ', ')}."
            )
        chosen |= {name: runs[name] for name in found}
    return list(chosen.values())


def replay(study: Study, run: Run, paths: StudyPaths, findings: Findings) -> None:
    """Play a run's final policy through all of its evaluation episodes again."""
    from rltrials.jobs.evaluator import Evaluator

    plan, step = study.plan, run.arm.steps
    path = paths.run(run.name).evaluation(study.grid.evaluation_key)
    stored = [entry for entry in read_evaluation(path, run).evaluations if entry.step == step]
    if not stored:
        findings.limits.append(f"{run.key} failed, so it has no final policy to replay.")
        return
    device = device_for(plan.device, plan.gpus("evaluate") * run.arm.needs_device("evaluate"))
    claim_device(device, plan.deterministic)
    site = study.site(device, plan.resources.evaluate.threads)
    for recipe in run.arm.recipes():
        if site.made(recipe) is None:
            raise UserError(f"{site.folder(recipe)} is missing, and a replay needs it.")
    snapshot = None if run.arm.reported_metric else run.snapshot(step)
    with user_code_errors(f"Replaying {run.key}"), old_classes():
        played = Evaluator(study.run(run.name), plan.evaluation, site).evaluate(step, snapshot)
    scores = ({entry.task: entry.scores for entry in entries} for entries in (stored, played))
    if found := list(differences(next(scores), next(scores))):
        raise UserError(
            f"{path} differs from a replay: {abridged(found, 3)}. Other package versions or "
            f"another instruction set ({instruction_set()} here) can cause this: see the ledger."
        )
    findings.passed.append(f"A replay of {run.key} gave the stored scores.")
