"""`rltrials power`, which needs no plan."""

import math
from typing import Annotated

import typer
from typer import Option

from rltrials.cli import log_options
from rltrials.errors import UserError, warn
from rltrials.importers.source import LogFlags


def power(
    effect: Annotated[float, Option(help="The true gain, in the metric's units.")],
    sd: Annotated[float | None, Option(help="The standard deviation between seeds.")] = None,
    pilot: Annotated[str | None, Option(help="Scores or logs to take the deviation from.")] = None,
    metric: Annotated[str | None, Option(help="The pilot's column to use.")] = None,
    by: Annotated[float, Option(min=0, help="The least effect that the claim names.")] = 0.0,
    margin: Annotated[float | None, Option(help="Claim equivalence within this margin.")] = None,
    non_inferior: Annotated[
        bool, Option("--non-inferior", help="With --margin, claim non-inferiority instead.")
    ] = False,
    limit: Annotated[
        bool, Option("--limit", help="Claim `at_most` or `at_least`, with --effect to spare.")
    ] = False,
    stages: Annotated[
        int | None, Option(min=3, max=100, help="Add this many seeds at a time.")
    ] = None,
    constant: Annotated[bool, Option("--constant", help="Compare with a constant.")] = False,
    hypotheses: Annotated[int, Option(min=1, max=1000, help="How many the plan has.")] = 1,
    alpha: Annotated[float, Option(help="The plan's level.")] = 0.05,
    improvement: Annotated[float, Option(help="The plan's threshold for a win.")] = 0.5,
    target: Annotated[float, Option(min=0.01, max=1, help="The power to reach.")] = 0.8,
    trials: Annotated[int, Option(min=100, max=100_000, help="Studies per seed count.")] = 1000,
    columns: log_options.Columns = None,
    where: log_options.Where = None,
    header: log_options.Header = None,
    final: log_options.Final = None,
    wide: log_options.Wide = False,
    run_names: log_options.RunNames = None,
    censored_at: log_options.CensoredAt = None,
    step: log_options.Step = None,
    decimal: log_options.Decimal = None,
    score: log_options.Score = None,
    tasks: log_options.Tasks = None,
    held_out: log_options.HeldOutTasks = None,
) -> None:
    """Find the seeds that an effect needs, by simulating the rule that gives the verdict."""
    _check_finite(effect=effect, sd=sd, target=target)
    if (sd is None) == (pilot is None):
        raise UserError("Give the spread between seeds with either --sd or --pilot.")
    if sd is not None and sd <= 0:
        raise UserError(f"--sd must be above 0, got {sd:g}.")
    if pilot is None and (score or tasks or held_out):
        raise UserError(
            "--score, --tasks and --held-out say how to read a --pilot. With --sd, give the spread "
            "of the score that the claim is about."
        )
    if limit and (by or margin is not None or constant):
        raise UserError("--limit is about one arm, so it takes no --by, --margin or --constant.")
    if non_inferior and margin is None:
        raise UserError("--non-inferior needs --margin, the largest loss that does not matter.")
    if margin is None and effect <= by:
        raise UserError(
            f"--effect is the gain, even if lower is better, and must be above {by:g}. "
            "To show that arms do not differ, give --margin."
        )
    if margin is not None and (by or (-effect if non_inferior else abs(effect)) >= margin):
        raise UserError("With --margin, --effect must lie inside it, and --by does not apply.")

    from rltrials.analysis.power import Scenario
    from rltrials.api.settings.base import validate
    from rltrials.plan.decision_rule import Analysis
    from rltrials.plan.hypotheses import Hypothesis

    if pilot is not None:
        if metric is None:
            raise UserError("--pilot needs --metric, the column to take the spread from.")
        source = log_options.log_flags(
            [pilot],
            columns,
            key=metric,
            where=where,
            header=header,
            final=final,
            wide=wide,
            run_names=run_names,
            decimal=decimal,
            censored_at=censored_at,
        )
        sd = _pilot_sd(source, step, log_options.choices(score, tasks), held_out or [])
    assert sd is not None
    kind = "non_inferior_to" if non_inferior else "equivalent_to"
    claim = {"beats": "b", "by": by} if margin is None else {kind: "b", "margin": margin}
    claim = {"at_least": 0} if limit else claim
    scenario = Scenario(
        validate(Hypothesis, {"id": "the claim", "arm": "a", **claim}),
        effect,
        sd,
        validate(Analysis, {"alpha": alpha, "improvement": improvement}),
        constant,
        hypotheses,
        stages,
    )
    typer.echo("seeds  power  mean seeds used" if stages else "seeds  power")
    for seeds, chance, used in scenario.search(target, trials):
        line = f"{seeds:>5}  {chance:>5.0%}"
        typer.echo(f"{line}  {used:>15.1f}" if stages else line)
    if chance >= target:
        staged = f", in stages of {stages} that use {used:.1f} on average" if stages else ""
        typer.echo(f"{seeds} seeds per arm reach {target:.0%} power{staged}.")
        return
    typer.echo(f"Even {seeds} seeds per arm fall short of {target:.0%} power.")
    if margin is None and not limit and improvement > 0.5:
        typer.echo(
            f"A win needs a probability of improvement above {improvement:g}, which at this "
            f"spread is an effect of {scenario.least_winning_effect:.3g}. Near or below that, more "
            "seeds help little: reduce the spread, or register a lower analysis.improvement."
        )


def _pilot_sd(
    source: LogFlags, step: int | None, choices: dict[str, str], held_out: list[str]
) -> float:
    from rltrials.analysis.counted import Counted
    from rltrials.analysis.infer_design import infer_design, with_held_out, with_questions
    from rltrials.analysis.logs import import_scores
    from rltrials.analysis.power import pooled_sd
    from rltrials.api.environment import Metric

    rows, _, run_per_task = import_scores(source, step=step)
    for warning in rows.warnings:
        warn(warning)
    design = infer_design(rows, Metric(source.key), (), run_per_task)
    design = with_held_out(with_questions(design, [], choices), rows, held_out)
    scores = Counted.of(rows, None, design)
    arms = {name: scores.of_arm(name) for name in design.arms}
    for name, arm in arms.items():
        arm.require_shared_seeds(name, "A pilot", "Choose one task with `--tasks`, or give `--sd`.")
    sd, low, high = pooled_sd(arms.values())
    typer.echo(
        f"The pilot's standard deviation is {sd:.3g} (95% interval {low:.3g} to {high:.3g})."
    )
    return sd


def _check_finite(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not math.isfinite(value):
            raise UserError(f"--{name.replace('_', '-')} must be a finite number, got {value}.")
