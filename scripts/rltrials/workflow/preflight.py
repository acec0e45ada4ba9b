"""Checks and advice that come before any job."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from rltrials.api.environment import Environment, Metric
from rltrials.api.interpreters import missing_program
from rltrials.api.user_code import origin
from rltrials.errors import Unsound, UserError, abridged, require_extra, warn_once
from rltrials.plan.arms import Arm
from rltrials.plan.hypotheses import Hypothesis
from rltrials.plan.snapshots import LEAST_SHARE_OF_LOGS, Steps, unlike_curves
from rltrials.report.text.methods import step_meaning
from rltrials.study.batches import batching
from rltrials.study.checks import too_few_seeds
from rltrials.study.comparability import check_hypotheses, comparability_warnings, pooled_raw
from rltrials.study.effects import check_actions, check_confounds, check_effects
from rltrials.study.grid import Grid
from rltrials.study.imported import ImportedArm
from rltrials.study.runs import Run
from rltrials.study.study import Study
from rltrials.study.warm_starts import check_spaces
from rltrials.words import listing, span
from rltrials.workflow.retraining import retraining


def check_components(study: Study, gpus_offered: bool = False, registering: bool = False) -> None:
    plan = study.plan
    site = study.site("cpu", plan.resources.train.threads, plan.gpus("train", gpus_offered))
    checked: dict[str, list[Environment]] = defaultdict(list)
    check_confounds(grid := study.grid)
    runs = [run for run in {**grid.trials, **grid.runs}.values() if run.paths.folder.exists()]
    begun = {run.arm.name for run in runs}
    scored = any(grid.evaluation_file(run).exists() for run in runs)
    _require_programs(study)
    _check_serving(study)
    for arm in grid.played_arms():
        if arm.trained and arm.steps:
            with _checking(arm, under_way=False):
                arm.environment.check_training()
        if arm.environment not in (earlier := checked[arm.task or ""]):
            earlier.append(arm.environment)
            with _checking(arm, under_way=scored):
                arm.environment.check(site)
        if arm.learner:
            with _checking(arm, under_way=arm.name in begun):
                arm.learner.check(arm.environment, site)
            if arm.trained:
                batching(study, arm)
        # An environment with inputs cannot be made yet. Training meets the same check.
        if not any(each.environment.recipes() for each in arm.lineage[:2]):
            check_spaces(arm, site)
    check_effects(grid, site, begun)
    if not begun:
        check_actions(grid)
        check_hypotheses(grid)
    if study.plan.stages and (
        later := set(study.plan.only_seeds) - {r.seed for r in study.looks.runs()}
    ):
        raise UserError(
            f"only_seeds: the stage of seed {min(later)} has not been opened by a look."
        )
    for imported in study.grid.imported.values():
        if not (registering and imported.is_awaited):
            _check_imported(study, imported)


def _require_programs(study: Study) -> None:
    """Only for runs that are left to train, as a finished study is also read on other machines."""
    checked = set()
    for run in (*study.looks.selected(), *study.looks.later()):
        line = run.arm.learner.command_line() if run.arm.trained and run.arm.learner else ()
        if line and line not in checked and not _has_run(study.grid, run):
            checked.add(line)
            if program := missing_program(line, origin(study.grid.plan_folder)):
                raise UserError(
                    f"Arm {run.arm}: learner.run: {program} is not a program that can be run here. "
                    "Check its path, make it executable, or put its interpreter before it."
                )


def _check_serving(study: Study) -> None:
    if not (command := study.plan.evaluation.serve):
        return
    grid = study.grid
    if not [arm for arm in grid.played_arms() if arm.learner and arm.learner.is_servable()]:
        raise UserError("evaluation.serve: no arm has a language model to serve. Take it out.")
    if all(grid.evaluation_file(run).exists() for run in study.looks.selected()):
        return
    require_extra("openai", "evaluation.serve")
    if program := missing_program(shlex.split(command), origin(grid.plan_folder)):
        raise UserError(
            f"evaluation.serve: {program} is not a program that can be run here. Install it, or "
            "give its path, as in {plan}/.venv/bin/vllm."
        )


def _has_run(grid: Grid, run: Run) -> bool:
    ended = (run.paths.trained, run.paths.work / "exited")  # Its log may still have to be read.
    return any(path.exists() for path in ended) or bool(grid.failure(run))


@contextmanager
def _checking(arm: Arm, under_way: bool) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if not (under_way and isinstance(error, Unsound)):
            raise UserError(f"Arm {arm}: {error}") from None
        warn_once(str(error))


def _check_imported(study: Study, arm: ImportedArm) -> None:
    """As the analysis will read them, once the other arms have been trained."""
    from rltrials.analysis.counted import require_seeds_for, require_seeds_to_exclude
    from rltrials.analysis.infer_design import infer_design
    from rltrials.analysis.logs import imported_rows
    from rltrials.analysis.scores import scores_by_arm

    rows, key = imported_rows(arm), arm.source.key
    try:
        design = infer_design(rows, Metric(key), (), bool(study.plan.suite))
        scores = scores_by_arm(rows, key, design)[arm.name]
    except UserError as error:
        raise UserError(f"arms.{arm.name}.logs: {error}") from None
    if scores.own_seeds:
        pooled = rows.on_tasks(study.grid.held_out.chosen(study.plan.analysis.tasks, scores.tasks))
        own = scores_by_arm(pooled, key, design)[arm.name]
        require_seeds_to_exclude(arm.name, own, study.plan.analysis)
    for claim in map(study.plan.analysis.as_judged, study.plan.hypotheses):
        if scores.own_seeds and arm.name in (claim.arm, claim.other):
            own = scores_by_arm(rows.on_tasks(study.grid.tasks_of(claim)), key, design)[arm.name]
            require_seeds_for(claim, arm.name, own)
        if claim.score == "area" and arm.name in (claim.arm, claim.other):
            steps = dict(
                zip(scores.tasks, (it.tolist() for it, _ in scores.task_curves), strict=True)
            )
            _check_area(study.grid, claim, steps, bool(scores.unshared_steps))
    if arm.seed_count is None:
        for claim in study.plan.hypotheses:
            if claim.faster_than and arm.name in (claim.arm, claim.other):
                raise UserError(
                    f"hypothesis {claim.id}: faster_than needs runs, but {arm.name} is a constant."
                )


def _check_area(grid: Grid, claim: Hypothesis, imported: Mapping[str, Steps], gaps: bool) -> None:
    """Given the steps of its imported arm, by task."""
    trained = [name for name in (claim.arm, claim.other) if name in grid.arms.keys() - grid.fixed]
    for task in grid.tasks_of(claim):
        planned = [arm.snapshots for name in trained for arm in grid.on_tasks(name, [task])]
        if unlike := unlike_curves([imported[task], *planned], LEAST_SHARE_OF_LOGS, gaps):
            raise UserError(f"hypothesis {claim.id}: its arms {unlike[0]}. {unlike[1]}")


def advice(study: Study) -> Iterator[str]:
    """What a user should know before spending compute. A dry run shows it too."""
    plan, grid = study.plan, study.grid
    seeds = f"{len(plan.seeds)} seed(s)"
    if plan.stages:
        seeds = f"{plan.stages} to {len(plan.seeds)} seeds in stages of {plan.stages}"
    tasks = f"{len(plan.suite)} task(s) x " if plan.suite else ""
    arms = len(grid.arms or grid.imported)
    size = f"{arms} fixed model(s), which train nothing"
    if budgets := grid.budgets():
        size = f"{arms - len(grid.fixed)} arm(s) x {tasks}{seeds}, {span(budgets)} steps each"
        size += f", and {len(grid.fixed)} fixed model(s)" if grid.fixed else ""
    yield f"Study {plan.study} ({study.registration_status}): {size}."
    if awaited := [name for name, arm in grid.imported.items() if not arm.exists]:
        yield (
            f"The logs of {listing(awaited)} do not exist yet. Once they hold every seed of the "
            "plan, run it to get the report."
        )
    yield from step_meaning(grid)
    if tuning := plan.tuning:
        yield f"Tuning comes first: {tuning.trials} trials an arm, {tuning.budget:,} steps each."
    yield from (
        f"Each run of {arm.name} waits for that of {arm.source.name}, and starts from it."
        for arm in grid.arms.values()
        if arm.source
    )
    yield from _held_out(grid)
    yield from _notes(grid)
    yield from retraining(study)
    for baseline, arm in grid.untrained.borrowed.items():
        yield f"Note: {baseline} is played with the learner's settings of {arm}."
    for sentence in too_few_seeds(grid) + comparability_warnings(grid):
        yield f"Warning: {sentence}"
    if len(grid.pooled_tasks()) > 1 and pooled_raw(grid, plan.metric):
        yield (
            "Warning: the tasks' raw scores will be pooled, so those with large numbers will "
            "decide the IQM and the mean. Give each a `low` and `high`, or set `reference_scores`."
        )


def _held_out(grid: Grid) -> Iterator[str]:
    """If the plan leaves it to the default whether they count."""
    if grid.plan.analysis.tasks:
        return
    apart = sorted({*grid.tasks} - {*grid.held_out.chosen("training", grid.tasks)})
    if apart and grid.held_out.pooled:
        yield (
            f"Note: held-out tasks ({abridged(apart, separator=', ')}) are pooled with the others, "
            "as they were when the study was registered. To keep them apart, amend it with "
            "`analysis.tasks: training`."
        )
    elif apart:
        yield (
            f"Note: held-out tasks ({abridged(apart, separator=', ')}) count only where a "
            "hypothesis or `analysis` chooses them, as with `tasks: held_out` or `tasks: all`."
        )


def _notes(grid: Grid) -> Iterator[str]:
    """Each sentence once, with the arms that it holds for."""
    rounded, notes = defaultdict(list), defaultdict(list)
    for arm in grid.trained_arms():
        budget, learner = grid.plan.budget_of(arm.name, arm.task), arm.learner
        assert learner is not None
        if arm.steps != budget:
            rounded[arm.steps].append(arm)
        for note in learner.dry_run_notes(arm.environment, budget):
            notes[note].append(arm)
    if len(rounded) > 3:
        arms = [arm for own in rounded.values() for arm in own]
        yield f"Note: {_training(grid, arms)} for {span(rounded)} steps, in whole updates."
    else:
        for steps, arms in sorted(rounded.items()):
            yield f"Note: {_training(grid, arms)} for {steps:,} steps, a whole number of updates."
    for note, arms in notes.items():
        yield f"Note: in {listing(_names(grid, arms))}, {note}"


def _training(grid: Grid, arms: Sequence[Arm]) -> str:
    names = _names(grid, arms)
    if set(names) == set(grid.arms):
        return "every arm trains"
    return f"{names[0]} trains" if len(names) == 1 else f"{listing(names)} train"


def _names(grid: Grid, arms: Sequence[Arm]) -> list[str]:
    """With their tasks, unless it is all of them."""
    counts = Counter(arm.name for arm in arms)
    whole = len(grid.plan.tasks)
    return list(dict.fromkeys(a.name if counts[a.name] == whole else str(a) for a in arms))
