"""What a grid is checked for once it is built."""

import math
from collections.abc import Collection, Iterable

from rltrials.api.settings.base import digest
from rltrials.errors import UserError, about, suggest
from rltrials.plan.arms import Arm
from rltrials.plan.decision_rule import NO_THRESHOLD, underpowered
from rltrials.plan.evaluation import episode_seeds
from rltrials.plan.factors import contrast
from rltrials.plan.hypotheses import Hypothesis, all_pairs
from rltrials.plan.model import check_size
from rltrials.provenance.identity import scoring
from rltrials.study.grid import Grid
from rltrials.study.presentation import check_presentation


def check_grid(grid: Grid) -> None:
    check_size(len(grid.by_task) + len(grid.imported), len(grid.plan.seeds), len(grid.tasks))
    _check_names(grid)
    _check_tasks(grid)
    _check_choices(grid)
    _check_questions(grid)
    _check_stages(grid)
    check_presentation(grid)


def too_few_seeds(grid: Grid, multiplier: int = 1) -> list[str]:
    plan = grid.plan
    return underpowered(
        plan.hypotheses,
        plan.analysis,
        _seed_counts(grid),
        plan.cells,
        grid.tasks_of,
        bool(plan.suite),
        multiplier,
        grid.fixed,
    )


def _seed_counts(grid: Grid) -> dict[str, int | None]:
    return grid.seed_counts() | dict.fromkeys(grid.plan.analysis.deterministic)


def _check_names(grid: Grid) -> None:
    plan, arms = grid.plan, grid.every_arm()
    offered = grid.environment.baselines() | (grid.learner.baselines() if grid.learner else {})
    _require("metric", "metric", [plan.metric], grid.metrics)
    for hypothesis in plan.hypotheses:
        where = f"hypothesis {hypothesis.id}"
        for name in contrast(hypothesis, plan.cells):
            if name not in arms and name in offered:
                raise UserError(f"{where}: {name!r} is not played. Add it to `baselines`.")
            _require(where, "arm", [name], [*arms, *grid.imported])
            _require_scores(where, grid, name, hypothesis.metric or plan.metric)
            if hypothesis.faster_than and name in (*grid.baselines, *grid.fixed):
                raise UserError(f"{where}: faster_than needs two trained arms, not {name!r}.")
    for search in grid.searches.values():
        for arm in search.arms.values():
            _require_metric("tuning.metric", arm, search.metric)
    _require("analysis.floor", "metric", plan.analysis.floors(plan.metric), grid.metrics)
    trained = [*grid.arms, *grid.imported]
    _require("analysis.deterministic", "arm", plan.analysis.deterministic, trained)
    _require("only_arms", "arm", plan.only_arms, arms)
    _require("only_seeds", "seed", map(str, plan.only_seeds), list(map(str, plan.seeds)))
    if plan.only_tasks and not plan.suite:
        raise UserError("only_tasks: the plan has no `suite`, so each run plays all its tasks.")
    _require("only_tasks", "task", plan.only_tasks, plan.suite)
    if plan.analysis.exclude_unstable and "random" not in grid.baselines:
        raise UserError("analysis.exclude_unstable needs `random` among the `baselines`.")


def _require_scores(where: str, grid: Grid, name: str, metric: str) -> None:
    if name in grid.imported and metric != grid.plan.metric:
        raise UserError(
            f"{where}: {name} has scores only on the plan's metric, {grid.plan.metric}."
        )
    for arm in grid.by_task.get(name, ()):
        _require_metric(where, arm, metric)
    _require(where, "metric", [metric], grid.metrics)


def _require_metric(where: str, arm: Arm, metric: str) -> None:
    if arm.reported_metric and metric not in arm.metrics:
        raise UserError(
            f"{where}: {arm.name} has scores only on {', '.join(arm.metrics)}. If its script logs "
            f"{metric}, give the key as in `scores: {{metrics: {{{metric}: eval/{metric}}}}}`."
        )
    _require(where, "metric", [metric], arm.metrics)


def _check_tasks(grid: Grid) -> None:
    for name in grid.arms:
        if len({arm.reported_metric for arm in grid.by_task[name]}) > 1:
            raise UserError(f"arms.{name}: it must report its own scores on all tasks, or on none.")
        if len({tuple(arm.logged_metrics) for arm in grid.by_task[name]}) > 1:
            raise UserError(f"arms.{name}: it must report the same metrics on all tasks.")
    if not grid.plan.suite:
        tasks = {name: sorted(arm.tasks) for name, arm in grid.every_arm().items()}
        if len(set(map(tuple, tasks.values()))) > 1:
            raise UserError(
                f"arms: all must be evaluated on the same tasks, but these are {tasks}. "
                "Name the same in all, as `tasks: {main: {}}` does for Gymnasium."
            )
        return
    for arm in grid.played_arms():
        if len(own := arm.environment.tasks()) > 1:
            raise UserError(
                f"suite.{arm.task}: {arm.name} is evaluated on {', '.join(own)} there, but a task "
                "of a suite has one score. Make each of them a task of the suite."
            )
    seen: dict[str, str] = {}
    for index, task in enumerate(grid.plan.suite if grid.arms else ()):
        arms = [grid.by_task[name][index] for name in grid.arms]
        key = digest([[grid.naming.run_hash(arm, None), scoring(arm)] for arm in arms])
        if (first := seen.setdefault(key, task)) != task:
            raise UserError(
                f"suite: {first} and {task} have the same settings, so their runs would be copies "
                "that count twice. Give each an `environment` of its own."
            )


def _check_choices(grid: Grid) -> None:
    with about("analysis.tasks"):
        grid.pooled_tasks()
    for claim in grid.plan.hypotheses:
        with about(f"hypothesis {claim.id}"):
            grid.tasks_of(claim)
            if claim.limit is not None and _seed_counts(grid)[claim.arm] is None:
                raise UserError(f"{claim.arm} is a constant, so there is no limit to test.")
            _check_bounds(grid, claim)


def _check_bounds(grid: Grid, claim: Hypothesis) -> None:
    metric = grid.metrics[name := claim.metric or grid.plan.metric]
    least, most = metric.worst, metric.best
    least, most = (most, least) if metric.lower_is_better else (least, most)
    least, most = -math.inf if least is None else least, math.inf if most is None else most
    if grid.references and name == grid.plan.metric:
        return
    if claim.at_most == least or claim.at_least == most:
        raise UserError(
            f"no number of seeds shows that {name} is {claim.limit:g} in every run, which a mean "
            "at its bound would take. Give a limit that leaves some room."
        )
    if claim.is_settled_by(least, most):
        raise UserError(
            f"{name} lies between {least:g} and {most:g}, which settles the claim before any run. "
            "Give its limit or its margin in these units."
        )


def _check_questions(grid: Grid) -> None:
    plan, first = grid.plan, min(grid.arms, default="")
    evaluation, asked = plan.evaluation, grid.questions()
    needs = {
        "evaluation.episodes: all": evaluation.episodes == "all",
        "evaluation.samples": evaluation.samples,
        "analysis.over: seeds_and_questions": plan.analysis.over_questions,
    }
    if not (need := next((key for key, given in needs.items() if given), None)):
        return
    if not grid.arms:
        raise UserError(f"`{need}` needs an arm that is run here. Take it out.")
    for name in grid.every_arm():
        own = grid.questions(name)
        if others := [task for task in grid.tasks if task not in own]:
            raise UserError(
                f"`{need}` needs tasks that are lists of questions, as in `kind: dataset`, but "
                f"{others[0]} is none for {name}. A code task becomes one with "
                "`environment.episodes_per_function`. Otherwise give a number of "
                "`evaluation.episodes`, no `evaluation.samples`, and `analysis.over: seeds`."
            )
        if [*map(len, own.values())] != [*map(len, asked.values())] and name != first:
            raise UserError(
                f"arms: {first} and {name} have different numbers of test questions. All must "
                "answer the same ones."
            )
    for arm in grid.played_arms() if evaluation.samples else ():
        if clash := arm.sampled_metrics.keys() & arm.environment.metrics():
            raise UserError(f"evaluation.samples adds the metric {min(clash)}. Rename your own.")
        if arm.learner and not arm.reported_metric:
            arm.learner.sampling_at(evaluation.temperature)
    if evaluation.final_samples_only:
        _check_curves_of_samples(grid)
    if plan.analysis.over_questions:
        _check_verdicts_over_questions(grid)


def _check_curves_of_samples(grid: Grid) -> None:
    plan, sampled = grid.plan, set(grid.final_only_metrics())
    claims = [plan.analysis.as_judged(claim) for claim in plan.hypotheses]
    curves = [it.metric or plan.metric for it in claims if it.score == "area" or it.faster_than]
    if plan.analysis.score == "area":
        curves.append(plan.metric)
    if lacking := sampled.intersection(curves):
        raise UserError(
            f"`score: area` and `faster_than` need {min(lacking)} at every snapshot. Take out "
            "`evaluation.final_samples_only`, or judge another metric."
        )


def _check_verdicts_over_questions(grid: Grid) -> None:
    plan = grid.plan
    advice = "To judge on these very questions, set `analysis.over: seeds`."
    if sources := grid.sources():
        raise UserError(f"arms.{min(sources)}: it has no score for each question. {advice}")
    if plan.analysis.takes_areas(plan.hypotheses):
        raise UserError(
            f"`score: area` covers seeds alone, as only final policies are compared question by "
            f"question. {advice}"
        )
    if plan.analysis.improvement > NO_THRESHOLD:
        raise UserError(
            f"analysis.improvement applies to ranks of seeds, but over questions a verdict is on "
            f"means. Take it out. {advice}"
        )
    for arm in grid.by_task[min(grid.arms)]:
        for task, own in arm.tasks.items():
            groups = arm.environment.questions(own) or ()
            if len({groups[i] for i in episode_seeds(arm.environment, own, plan.evaluation)}) < 2:
                raise UserError(
                    f"The questions that are asked of {task} form one group, which shows no "
                    f"spread. Add questions, or group them by another column. {advice}"
                )


def _check_stages(grid: Grid) -> None:
    if not (stages := grid.plan.staging):
        return
    if not (grid.plan.hypotheses or all_pairs(grid.seed_counts(), grid.fixed)):
        raise UserError("stages: there is nothing to compare. Add an arm or a baseline.")
    if faults := too_few_seeds(grid, stages.multiplier(stages.looks)):
        raise UserError(f"stages: even the last look can give no verdict. {' '.join(faults)}")


def _require(where: str, noun: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UserError(f"{where}: unknown {noun} {name!r}. {suggest(name, known)}")
