"""The statistical methods of a study in words, for its report and for a paper."""

from collections.abc import Iterator

from rltrials.analysis.design import Design
from rltrials.analysis.questions import IMAGINED
from rltrials.migration.releases import registration_note
from rltrials.plan.decision_rule import NO_THRESHOLD, REACH, Stages
from rltrials.plan.hypotheses import all_pairs
from rltrials.report.text.wording import failed_runs, pooled_words, range_note
from rltrials.storage.stats import Stats
from rltrials.words import counted, in_sentence, listing


def statistics(design: Design, stats: Stats) -> list[list[str]]:
    """A paragraph on the estimates, and one on the tests."""
    return [list(_estimates(design, stats)), list(_tests(design, stats))]


def _estimate(design: Design, stats: Stats) -> str:
    rule, lower = design.analysis, design.metrics[design.metric].lower_is_better
    name = in_sentence(design.labels.get(design.metric, "")) or design.metric
    metric = f"The metric was {name} ({'lower' if lower else 'higher'} is better)"
    if stats.only_fixed:
        return (
            f"{metric}, and the unit of analysis was the question. We report means with 95% t "
            "intervals over questions."
        )
    unit = "runs within each task" if stats.independent_tasks else "whole seeds"
    units = "training seed and the question" if rule.over_questions else "training seed"
    return (
        f"{metric} at the end of training, and the unit of analysis was the {units}. We report "
        f"interquartile means (IQM) with 95% bootstrap intervals from {rule.resamples:,} resamples "
        f"of {unit}, widened for few seeds as a t interval is and cut to the range of the scores. "
        f"{range_note(stats, by_task=True)}"
    ).strip()


def _estimates(design: Design, stats: Stats) -> Iterator[str]:
    metric = design.metrics[design.metric]
    yield _estimate(design, stats)
    yield from () if stats.only_fixed else _held_out(stats)
    if design.references:
        yield _normalization(design)
    elif stats.independent_tasks and len(stats.pooled_tasks) > 1:
        yield "Raw scores were pooled over the tasks."
    if metric.censored_at is not None:
        yield f"An episode that ended without the event was scored at {metric.censored_at:g}."
    if not stats.only_fixed:
        yield _failures(design, stats)
    if copied := [stats.label(name) for name, arm in stats.arms.items() if arm.copies]:
        yield f"Seeds of {listing(copied)} that were the same run were counted once."


def _tests(design: Design, stats: Stats) -> Iterator[str]:
    if claims := design.hypotheses:
        stated = "; ".join(f"{entry.id}, {entry.claim}" for entry in stats.comparisons)
        yield f"The {'hypothesis was' if len(claims) == 1 else 'hypotheses were'}: {stated}."
    elif stats.comparisons:
        yield "No hypotheses were stated, so all pairs were compared."
    else:
        yield "No hypotheses were stated."
    yield from decision_rule(design, stats)
    if design.analysis.exclude_unstable:
        excluded = [stats.label(name) for name, arm in stats.arms.items() if arm.excluded]
        yield (
            "An arm was left out if over 20% of its seeds never beat the random baseline, which "
            f"applied to {listing(excluded) if excluded else 'none'}."
        )


def decision_rule(design: Design, stats: Stats) -> Iterator[str]:
    """How the verdicts were reached."""
    rule, count = design.analysis, len(stats.comparisons)
    claims = design.hypotheses or all_pairs(
        {name: None if arm.constant else arm.n for name, arm in stats.arms.items()}, design.fixed
    )
    if not claims:
        return
    claims = list(map(rule.as_judged, claims))
    if any(entry.questions and not any(entry.n) for entry in stats.comparisons):
        yield (
            "Fixed models were compared by a two-sided t test on their differences by question, "
            f"clustered by any groups of related questions. The variance also had {IMAGINED} "
            "imagined questions, half of them won by each side, and the degrees of freedom were "
            "halved."
        )
    if rule.over_questions and not stats.only_fixed:
        speed = ", and claims of speed," if any(claim.faster_than for claim in claims) else ""
        yield (
            "A win required a significant two-sided Welch test on means. The variance of each "
            "difference added that of each arm's seeds to that of the differences by question, "
            "clustered by any groups of related questions, so verdicts extend to new questions of "
            f"the same kind. The intervals of single arms{speed} cover seeds alone."
        )
    ranked = [claim for claim in claims if claim.beats and not claim.on_means]
    if ranked:
        least = ", after the least effect was taken off," if any(it.by for it in ranked) else ""
        threshold = ""
        if rule.improvement > NO_THRESHOLD:
            threshold = f", and a probability of improvement above {rule.improvement:g}"
        yield (
            f"A win required{least} a significant two-sided permutation test on ranks, guarded "
            f"against unequal spreads by a Brunner-Munzel test{threshold}."
        )
    if any(None in entry.n and entry.difference_of == "iqm" for entry in stats.comparisons):
        yield "Against a constant baseline, the test flipped the signs of the differences."
    if any(claim.equivalent_to for claim in claims):
        yield "Equivalence required two one-sided Welch tests on means, at both ends of the margin."
    if any(claim.non_inferior_to for claim in claims):
        yield "Non-inferiority required a one-sided Welch test on means at the margin."
    if any(claim.limit is not None for claim in claims):
        yield (
            "A limit required a one-sided t test on the mean, with half the usual degrees of "
            f"freedom, and with one imagined run that lay {REACH:g} times the range of the runs "
            "beyond the worst. An arm with a failed run kept to no limit."
        )
    if any(entry.effect and entry.effect.agreed for entry in stats.comparisons):
        yield (
            "Where all runs scored the same, Markov's inequality on the bounds of the metric took "
            "the place of that test."
        )
    if any(claim.score == "area" for claim in claims):
        yield (
            "The area under a curve was the mean of a run's scores over the snapshots that the "
            "compared arms had in common."
        ) + (" That of a failed run was the floor." if stats.any_failed else "")
    if any(not claim.arm for claim in claims):
        yield "Main effects and interactions were contrasts of the arms' means, with Welch's test."
    if not stats.only_fixed and any(it.on_means and it.limit is None for it in claims):
        yield "Welch tests and their intervals had half the usual degrees of freedom."
    if any(claim.faster_than for claim in claims):
        yield (
            "A claim of speed required the bootstrap interval of the ratio of median steps to end "
            "at or below the claimed share, and a significant two-sided permutation test on the "
            "scaled steps. A run's steps were those of its first snapshot that reached the score, "
            "and a run that never did was censored."
        )
    every = "both" if count == 2 else f"all {count}"
    together = f" for {every} comparisons together, by Holm's correction" if count > 1 else ""
    yield f"The level was {rule.alpha:g}{together}."
    size = " (for ranks, the Hodges-Lehmann median difference)" if ranked else ""
    yield (
        f"Each verdict is given with the effect that was tested{size}, and with the interval of "
        f"the values that its test does not reject{' at the corrected level' if together else ''}."
    )
    if (stages := design.stages) and stats.stages:
        yield from _stages(stages, stats.stages.looks_taken, bool(design.hypotheses))
    note = registration_note(stats.registered, stats.analysis.version)
    yield note or f"This is version {stats.analysis.version} of the decision rule of rltrials."
    yield from stats.corrections


def _held_out(stats: Stats) -> Iterator[str]:
    for mark in dict.fromkeys(stats.held_out.values()):
        tasks = [stats.label(task) for task, own in stats.held_out.items() if own == mark]
        subject = "The task {} was" if len(tasks) == 1 else "The tasks {} were"
        how = stats.relabelled(mark).replace("out", "out of training", 1)
        yield f"{subject.format(listing(tasks))} {how}."
    if pooled := pooled_words(stats):
        yield f"Scores are{pooled}, unless others are named."


def _normalization(design: Design) -> str:
    played = sorted(
        {end for ends in design.references.values() for end in ends if isinstance(end, str)}
    )
    seeds = "the first stage's seeds" if design.stages else "its seeds"
    return (
        "Each task's scores were normalised as (score \u2212 low) / (high \u2212 low) before they "
        "were pooled, and the table by task gives these reference scores."
    ) + (
        f" That of {listing(map(design.label, played))} is its mean over {seeds}, which the "
        "intervals take as exact."
        if played
        else ""
    )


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


def _failures(design: Design, stats: Stats) -> str:
    if not stats.any_failed:
        here = " of this study" if "imported" in design.sources.values() else ""
        return f"No run{here} failed." if design.seeds else "The scores mark no run as failed."
    counts = (
        f"{failed_runs(arm)} for {stats.label(name)}"
        for name, arm in stats.arms.items()
        if arm.failure_rate_ci
    )
    return (
        f"Some runs failed ({listing(counts)}). None was dropped or replaced. Each ranked below "
        "every finished run, and from its failure on it scored the floor: the least possible score "
        "if one was known, and otherwise the worst score seen on its task. A claim on means could "
        "favour an arm with failed runs only if that least score was known."
    )
