"""The terms that a section of the report is the first to use, each with its meaning."""

from collections.abc import Iterator

from rltrials.analysis.design import Design
from rltrials.analysis.sentences import percent
from rltrials.storage.stats import Stats

Terms = Iterator[tuple[str, str]]

_BUILT_IN = {
    "return": "The sum of the rewards in an episode.",
    "length": "The number of steps in an episode.",
}


def terms(design: Design, stats: Stats, played: bool) -> dict[str, dict[str, str]]:
    """By section. `played` says whether any final policy was evaluated here."""
    return {
        "answer": dict(_of_answer(design, stats)),
        "verdicts": dict(_of_verdicts(design, stats)),
        "scores": dict(_of_scores(stats, played)),
    }


def _of_answer(design: Design, stats: Stats) -> Terms:
    meaning = "One of the methods or variants under study."
    if design.fixed:
        meaning += " A fixed model is one that was not trained here."
    if {*stats.baselines} - {*design.fixed}:
        meaning += " A baseline is a point of reference, such as an untrained policy."
    yield "Arm", meaning
    if any(arm.levels for arm in stats.arms.values()):
        yield "Factor", "A choice that varies across the arms. Its options are its levels."
    if not stats.only_fixed:
        yield "Seed", "Sets the randomness of a training run. Each seed repeats the experiment."
    for metric in dict.fromkeys([stats.metric, *(entry.metric for entry in stats.comparisons)]):
        name = design.in_words(metric)
        yield name[:1].upper() + name[1:], " ".join(_meaning(design, metric))
    meaning = (
        "The mean of the runs' scores without the best and the worst quarter, so that outliers "
        "sway it little."
    )
    if any(arm.n * len(stats.pooled_tasks) < 4 for arm in stats.arms.values() if not arm.constant):
        meaning += " Of fewer than four scores, none is left out."
    if not stats.only_fixed:
        yield "Interquartile mean (IQM)", meaning
    units = "seeds and, for a difference, questions" if design.analysis.over_questions else "seeds"
    units = "questions" if stats.only_fixed else units
    meaning = (
        f"The range of true values that fit the scores, given how they vary over {units}. It is "
        "made to hold the true value in 95 of 100 studies."
    )
    effects = [entry.effect for entry in stats.comparisons if entry.effect]
    if any(percent(effect.level) != "95%" for effect in effects):
        meaning += " Beside a verdict it has the level of the test, so that the two agree."
    yield "95% interval", meaning
    task = " on the same task" if len(stats.tasks) > 1 else ""
    if any(effect.of == "median_difference" for effect in effects):
        yield (
            "Median difference",
            f"The middle one of all differences between a run of each arm{task}.",
        )
    if any(entry.iqm for entry in stats.comparisons):
        yield (
            "Probability of improvement",
            f"The chance that a run of the first arm scores better than a run of the second{task}. "
            "A tie counts half, and 0.5 means that neither is ahead.",
        )
    if any(claim.equivalent_to for claim in design.hypotheses):
        yield "Equivalent within a margin", "The two means differ by less than that margin."
    if any(claim.non_inferior_to for claim in design.hypotheses):
        yield "Non-inferior within a margin", "The first mean is worse by at most that margin."
    if any(entry.score == "area" for entry in stats.comparisons):
        yield "Area under the curve", "The mean of a run's scores over its snapshots."
    if stats.held_out and len(stats.tasks) > 1:
        yield "Held-out task", "One that a policy is evaluated on, but never trained on."
    if any(entry.limit is None for entry in stats.comparisons):
        yield "Difference", "The score of the one named first, minus that of the other."
    if stats.stages:
        yield (
            "Look",
            f"Seeds were added {stats.stages.size} at a time. Each test of the scores so far is a "
            "look, after which a comparison may stop.",
        )
    if stats.any_failed:
        yield "Floor", "The poor score that a failed run is given, so that it still counts."


def _meaning(design: Design, metric: str) -> Iterator[str]:
    raw, key = design.metrics[metric], metric.replace("_", " ")
    if design.seeds is None or all(name in design.sources for name in design.names):
        yield "The score as it was logged."
    elif metric in _BUILT_IN:
        yield _BUILT_IN[metric]
    elif raw.label.casefold() == key:
        yield "A score of each episode."
    else:
        yield f"A score of each episode ({raw.label})."
    if raw.censored_at is not None:
        yield f"An episode in which the event never came counts as {raw.censored_at:g}."
    if design.is_normalized(metric):
        yield "It is rescaled so that each task's low reference score is 0 and its high one is 1."
    yield f"{'Lower' if raw.lower_is_better else 'Higher'} is better."


def _of_verdicts(design: Design, stats: Stats) -> Terms:
    if stats.comparisons:
        yield (
            "Holm-adjusted p",
            "A p-value says how often evidence this strong would arise by chance if a finding were "
            "false. Holm's method raises it to allow for the number of comparisons. To decide "
            "one, it must be "
            f"{design.analysis.alpha:g} or less.",
        )


def _of_scores(stats: Stats, played: bool) -> Terms:
    if stats.only_fixed:
        return
    if len(stats.pooled_tasks) > 1:
        yield "Median over tasks", "The middle one of the tasks' mean scores."
    if stats.falls_short:
        best = stats.metrics[stats.metric].best
        yield "Optimality gap", f"How far the runs fall short of a score of {best:g}, on average."
    if played:
        yield (
            "Distinct episodes",
            "The fewest different episodes that any one run played on a task.",
        )
