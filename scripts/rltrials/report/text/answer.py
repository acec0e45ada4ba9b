"""The answer that opens the report, and what was not tested, for a reader from outside."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from rltrials.analysis.design import Design
from rltrials.analysis.sentences import caveats, finding, measured, stated_effect
from rltrials.plan.factors import compared_levels
from rltrials.plan.hypotheses import Hypothesis, pair
from rltrials.report.text.wording import Result, are_ranges, pooled_words, result
from rltrials.storage.stats import ArmStats, Comparison, Stats
from rltrials.study.grid import Grid
from rltrials.words import counted, interval, listing, number, plural

MAX_PAIRS = 6
"""More pairs than this are listed by their winners."""
MAX_NAMED = 4
"""More pairs that no hypothesis compares are only counted."""

# What is said of one hypothesis or pair, and of several.
_VERBS: dict[Result, tuple[str, str]] = {
    "held": ("held", "held"),
    "refuted": ("did not hold", "did not hold"),
    "decided": ("showed a difference", "showed a difference"),
    "open": ("stays open", "stay open"),
    "untested": ("was not tested", "were not tested"),
}


class Finding(NamedTuple):
    title: str
    result: Result
    text: str


class ShortAnswer(NamedTuple):
    summary: str
    findings: list[Finding]
    cautions: list[str]


def answer(design: Design, stats: Stats) -> ShortAnswer:
    if not design.hypotheses and len(stats.comparisons) > MAX_PAIRS:
        findings = list(by_winner(design, stats))
    else:
        findings = [_finding(design, entry) for entry in stats.comparisons]
    return ShortAnswer(_summary(design, stats), findings, list(_cautions(design, stats)))


def _summary(design: Design, stats: Stats) -> str:
    if not (entries := stats.comparisons):
        key, words = ("mean", "mean") if stats.only_fixed else ("iqm", "interquartile mean")
        scores = (
            f"{number(getattr(arm, key))}{_within(arm)} for {stats.label(name)}"
            for name, arm in stats.arms.items()
        )
        metric = design.in_words(design.metric) + _direction(design, design.metric)
        return (
            f"There is no comparison to test. The {words} of "
            f"{metric}{pooled_words(stats)} was {listing(scores)}."
        )
    results = list(map(result, entries))
    counts = {kind: results.count(kind) for kind in _VERBS if kind in results}
    if len(entries) == 1:
        outcome = _VERBS[results[0]][0]
    elif len(counts) == 1:
        outcome = f"{'both' if len(entries) == 2 else 'all'} {_VERBS[results[0]][1]}"
    else:
        outcome = listing(f"{count} {_VERBS[kind][count > 1]}" for kind, count in counts.items())
    if design.hypotheses:
        if len(entries) == 1:
            return f"The study's one hypothesis {outcome}."
        return f"Of the study's {len(entries)} hypotheses, {outcome}."
    if len(entries) == 1:
        return f"No hypothesis was stated. The one possible comparison {outcome}."
    return (
        "No hypothesis was stated, so the arms were compared in pairs. "
        f"Of these {len(entries):,} comparisons, {outcome}."
    )


def _finding(design: Design, entry: Comparison) -> Finding:
    stated = {claim.id: claim for claim in design.hypotheses}
    claim = design.analysis.as_judged(stated[entry.id] if entry.id else pair(entry.a, entry.b))
    kind = result(entry)
    title = f"{entry.id} {_VERBS[kind][0]}." if entry.id else ""
    if not entry.tested:
        return Finding(title, kind, entry.sentence)
    measure = design.measure(entry, _direction(design, entry.metric))
    found = f"{finding(claim.labelled(design.labels), entry, measure)}."
    if kind == "refuted":
        found = f"It claimed that {entry.claim}. Instead, {found}"
    sentences = [found, _size(design, claim, entry), *caveats(claim, entry, design)]
    return Finding(title, kind, " ".join(sentences))


def _size(design: Design, claim: Hypothesis, entry: Comparison) -> str:
    effect = stated_effect(entry)
    difference = f"{effect.value} ({effect.interval})"
    if entry.step_ratio:
        return f"The ratio of their median steps was {difference}."
    if entry.limit is not None:
        return f"Its mean was {difference}."
    if claim.interaction:
        (_, (old, new)), *others = (
            (design.label(factor), tuple(map(design.label, levels)))
            for factor, levels in compared_levels(claim, design.cells).items()
        )
        if len(others) > 1:
            return f"The difference between these effects on the mean was {difference}."
        ((factor, (first, second)),) = others
        return (
            f"The effect of going from {old} to {new} with {factor}={second}, minus that with "
            f"{factor}={first}, was {difference}."
        )
    if entry.difference_of == "mean":
        pooled = ", averaged over the arms with each level," if len(entry.weights) > 2 else ""
        return f"The difference of their means{pooled} was {difference}."
    assert entry.iqm
    means = f"Their interquartile means were {listing(map(number, entry.iqm))}"
    return f"{means}, and the {effect.name} was {difference}."


def by_winner(design: Design, stats: Stats, sized: bool = True) -> Iterator[Finding]:
    """Those that beat the most arms come first."""
    beaten: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for entry in stats.comparisons:
        if result(entry) == "decided":
            sign = 1 if entry.verdict == "better" else -1
            winner, loser = map(stats.label, (entry.a, entry.b)[::sign])
            measure = design.measure(entry, _direction(design, entry.metric))
            effect = stated_effect(entry if sign > 0 else _mirrored(entry))
            beaten[winner, measure][loser] = str(effect)
    for (winner, measure), gaps in sorted(beaten.items(), key=lambda item: -len(item[1])):
        sense = measured(measure, design.analysis.over_questions)
        sizes = "; ".join(f"against {loser}, {effect}" for loser, effect in gaps.items())
        text = f"{winner} scored better than {listing(gaps)} {sense}"
        yield Finding("", "decided", f"{text} ({sizes})." if sized else f"{text}.")


def _mirrored(entry: Comparison) -> Comparison:
    """With the effect of the second arm against the first."""
    effect = entry.effect
    assert effect and effect.ci and effect.value is not None
    whole = 1 if effect.of == "probability_of_improvement" else 0
    ends = tuple(None if end is None else whole - end for end in reversed(effect.ci))
    effect = effect.model_copy(update={"value": whole - effect.value, "ci": ends})
    return entry.model_copy(update={"effect": effect})


def _cautions(design: Design, stats: Stats) -> Iterator[str]:
    entries = stats.comparisons
    yield from stats.corrections
    if not design.hypotheses and len(entries) > MAX_PAIRS:
        yield "The section Verdicts has every pair, each with its caveats."
    if "open" in map(result, entries):
        yield (
            "An open result is no evidence that the arms are equal: these scores are not enough "
            "to decide."
        )
    if (registered := stats.registered) is None:
        yield (
            "The results are exploratory. No plan registered in advance binds them, so take them "
            "as leads for a further study."
        )
    elif registered.results_existed:
        yield "The plan was registered only after results existed, so they may have shaped it."
    elif late := sum(deviation.results_existed for deviation in registered.deviations):
        yield f"The registered plan had {counted(late, 'amendment')} after results existed."
    if stats.disclosures:
        yield "The records of the runs call for further caution, as listed below."


def _direction(design: Design, metric: str) -> str:
    return " (lower is better)" if design.metrics[metric].lower_is_better else ""


def _within(arm: ArmStats) -> str:
    name = "range" if True in are_ranges([arm]) else "95% interval"
    return f" ({name} {interval(arm.iqm_ci)})" if arm.n > 1 else ""


def limitations(design: Design, stats: Stats, grid: Grid | None) -> list[str]:
    """An analysis of scores from elsewhere has no grid."""
    tested = [_pairs(design, stats), _metrics(design, stats), _reach(design, stats, grid)]
    parts = [*(tested if stats.comparisons else ()), _tasks(stats), _origin(design, grid)]
    return [text for part in parts if (text := " ".join(part))]


def _pairs(design: Design, stats: Stats) -> Iterator[str]:
    if not design.hypotheses:
        return
    involved = [name for name in stats.arms if any(name in it.weights for it in stats.comparisons)]
    compared = {frozenset(entry.weights) for entry in stats.comparisons}
    pairs = [
        f"{stats.label(a)} with {stats.label(b)}"
        for a, b in combinations(involved, 2)
        if frozenset((a, b)) not in compared and not {a, b} <= {*stats.baselines} - {*design.fixed}
    ]
    if absent := [stats.label(name) for name in stats.arms if name not in involved]:
        yield f"No hypothesis involves the {plural(len(absent), 'arm')} {listing(absent, 'or')}."
    if len(pairs) > MAX_NAMED:
        yield f"No hypothesis directly compares {pairs[0]}, or {len(pairs) - 1} other pairs."
    elif pairs:
        yield f"No hypothesis directly compares {listing(pairs, 'or')}."
    if absent or pairs:
        yield "The tables and figures put them side by side, but that is no verdict."


def _metrics(design: Design, stats: Stats) -> Iterator[str]:
    tested = dict.fromkeys(entry.metric for entry in stats.comparisons)
    if stats.metrics.keys() - tested.keys():
        yield f"No metric was tested other than {listing(map(design.in_words, tested))}."


def _reach(design: Design, stats: Stats, grid: Grid | None) -> Iterator[str]:
    if stats.only_fixed:
        yield (
            "A verdict extends to new questions of the same kind. It holds for these models, and "
            "not for the methods that made them, which another training run could rank otherwise."
        )
    elif design.analysis.over_questions:
        reach = (
            "A verdict extends to new seeds and to new questions of the same kind, but not to "
            "other kinds of question."
        )
        if any(entry.step_ratio for entry in stats.comparisons):
            reach += " A claim of speed extends to new seeds alone."
        yield reach
    elif grid and grid.every_arm().keys() - design.sources.keys():
        played = "questions that were asked" if grid.questions() else "episodes that were played"
        yield f"A verdict extends to new seeds, but holds only for the evaluation {played}."
    else:
        yield "A verdict extends to new seeds, but not to other ways of scoring a run."


def _tasks(stats: Stats) -> Iterator[str]:
    if len(stats.tasks) == 1:
        yield "The scores say nothing of other tasks."
        return
    yield f"The scores cover {len(stats.tasks)} tasks, and say nothing of others."
    judged = {task for entry in stats.comparisons for task in entry.tasks}
    if judged and (others := [stats.task_label(it) for it in stats.tasks if it not in judged]):
        named = f"{len(others)} of them" if len(others) > MAX_NAMED else listing(others, "or")
        yield f"No verdict covers {named}."
    if any(len(entry.tasks) > 1 for entry in stats.comparisons):
        yield "A verdict is about all of its tasks together, and need not hold on each."


def _origin(design: Design, grid: Grid | None) -> Iterator[str]:
    if grid is None:
        yield (
            "These scores were read from existing files. Nothing here shows that the arms were "
            "trained and scored alike, or that no run was left out."
        )
        return
    if not grid.budgets():
        yield "Other prompts and settings could change the results."
        return
    yield "Other budgets and settings could change the results."
    if grid.searches:
        yield "Tuning covered only the listed settings."
    elif grid.arms:
        yield "The study tuned no arm."
    if design.sources:
        yield (
            f"The scores of {listing(map(design.label, design.sources))} were taken from logs, and "
            "were not checked by an evaluation here."
        )
