"""The statistical methods of a study in words, for its report and for a paper."""

from collections.abc import Iterator

from rltrials.plan.decision_rule import NO_THRESHOLD
from rltrials.plan.hypotheses import all_pairs
from rltrials.plan.stages import Stages
from rltrials.plan.study import Study
from rltrials.reporting.wording import counted, failed_runs, listing
from rltrials.storage.stats import Stats


def statistics(study: Study, stats: Stats) -> Iterator[str]:
    plan, rule = study.plan, study.plan.analysis
    metric = study.grid.metrics[plan.metric]
    unit = "runs within each task" if stats.independent_tasks else "whole seeds"
    yield (
        f"The metric was {plan.metric} ({'lower' if metric.lower_is_better else 'higher'} is "
        "better) at the end of training, and the unit of analysis was the training seed. We report "
        f"interquartile means (IQM) with 95% bootstrap intervals from {rule.resamples:,} resamples "
        f"of {unit}. Each percentile interval was widened by the ratio of a t interval, with half "
        "the usual degrees of freedom, to a normal one. Intervals of the probability of "
        "improvement are Newcombe's."
    )
    if metric.censored_at is not None:
        yield f"An episode that ended without the event was scored at {metric.censored_at:g}."
    yield _failures(study, stats)
    if claims := plan.hypotheses:
        stated = "; ".join(f"{entry.id}, {entry.claim}" for entry in stats.comparisons)
        yield f"The {'hypothesis was' if len(claims) == 1 else 'hypotheses were'}: {stated}."
    else:
        pairs = ", so all pairs were compared" * bool(stats.comparisons)
        yield f"The plan stated no hypotheses{pairs}."
    yield from decision_rule(study, stats)
    if rule.exclude_unstable:
        excluded = [name for name, arm in stats.arms.items() if arm.excluded]
        yield (
            "An arm was left out if over 20% of its seeds never beat the random baseline, which "
            f"applied to {listing(excluded) if excluded else 'none'}."
        )


def decision_rule(study: Study, stats: Stats) -> Iterator[str]:
    """How the verdicts were reached."""
    rule, count = study.plan.analysis, len(stats.comparisons)
    claims = study.plan.hypotheses or all_pairs(study.grid.seed_counts())
    if not claims:
        return
    ranked = [claim for claim in claims if claim.beats and not claim.on_means]
    if ranked:
        least = ", after the least effect was taken off," * any(claim.by for claim in ranked)
        threshold = f", and a probability of improvement above {rule.improvement:g}"
        yield (
            f"A win required{least} a significant two-sided permutation test on ranks, guarded "
            "against unequal spreads by a Brunner-Munzel test"
            f"{threshold * (rule.improvement > NO_THRESHOLD)}."
        )
    if any(None in entry.n and entry.difference_of == "iqm" for entry in stats.comparisons):
        yield "Against a constant baseline, the test flipped the signs of the differences."
    if any(claim.equivalent_to for claim in claims):
        yield "Equivalence required two one-sided Welch tests on means, at both ends of the margin."
    if any(claim.non_inferior_to for claim in claims):
        yield "Non-inferiority required a one-sided Welch test on means at the margin."
    if any(not claim.arm for claim in claims):
        yield "Main effects and interactions were contrasts of the arms' means, with Welch's test."
    if any(claim.on_means for claim in claims):
        yield "Welch tests and their intervals had half the usual degrees of freedom."
    if any(claim.faster_than for claim in claims):
        yield (
            "A claim of speed required the bootstrap interval of the ratio of median steps to end "
            "at or below the claimed share, and a significant two-sided permutation test on the "
            "scaled steps. A run's steps were those of its first snapshot that reached the score, "
            "and a run that never did was censored."
        )
    together = f" for all {count} comparisons together, by Holm's correction" * (count > 1)
    yield f"The level was {rule.alpha:g}{together}."
    if (stages := study.plan.staging) and stats.stages:
        yield from _stages(stages, stats.stages.looks_taken, bool(study.plan.hypotheses))
    if study.registration and study.registration.defaults:
        yield (
            "The study was registered with rltrials 0.1.0, and keeps the threshold that it was "
            f"registered with. It was judged by version {stats.analysis.version} of the decision "
            "rule, which corrects that release's intervals, guards against unequal spreads, and "
            "tests equivalence on means."
        )
    else:
        yield f"This is version {stats.analysis.version} of the decision rule of rltrials."


def _stages(stages: Stages, taken: int, futility: bool) -> Iterator[str]:
    yield (
        f"Seeds were added {stages.size} at a time to the arms of every open hypothesis, with "
        f"{counted(taken, 'look')} of the {stages.looks} allowed. The p-values were multiplied by "
        f"{stages.multiplier(1)} before the last allowed look and by 2 at it, each hypothesis kept "
        "its smallest, and intervals were widened alike."
    )
    if futility:
        limits = listing(f"{stages.futility(look):g}" for look in range(1, stages.looks))
        yield (
            "A hypothesis was stopped for futility if its one-sided p-value exceeded the limit of "
            f"that look ({limits})."
        )


def _failures(study: Study, stats: Stats) -> str:
    if not stats.any_failed:
        return "No run failed."
    counts = (
        f"{failed_runs(arm)} for {name}" for name, arm in stats.arms.items() if not arm.baseline
    )
    floor = study.plan.analysis.floors(stats.metric).get(stats.metric)
    score = (
        "the worst score seen on its task"
        if floor is None
        else f"the floor of {floor:g}, or the worst final score on its task if that was worse"
    )
    return (
        f"Some runs failed ({listing(counts)}). None was dropped or replaced: from its failure on, "
        f"each was given {score}."
    )
