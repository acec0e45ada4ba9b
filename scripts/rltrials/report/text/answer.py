"""The answer that opens the report, for a reader from outside."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rltrials.analysis.design import Design
from rltrials.analysis.sentences import Sentence, measured, sentence
from rltrials.plan.factors import compared_levels
from rltrials.plan.hypotheses import Hypothesis
from rltrials.report.text.wording import Result, are_ranges, heading, pooled_words, result
from rltrials.storage.stats import ArmStats, Comparison, Stats
from rltrials.words import counted, interval, listing, number

MAX_PAIRS = 6
"""More pairs than this are listed by their winners."""
MAX_UNCOUNTED = 3
"""So few verdicts are read at a glance, and a tally would only repeat them."""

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
    sentence: Sentence
    """That of stats.json."""
    notes: list[str]
    """For a reader who has not seen the plan."""


class ShortAnswer(NamedTuple):
    summary: str
    winners: list[str]
    """Of many pairs, whose findings stand further down."""
    findings: list[Finding]
    cautions: list[str]


def answer(design: Design, stats: Stats) -> ShortAnswer:
    winners = list(_by_winner(design, stats)) if has_many_pairs(stats) else []
    findings = [_finding(design, entry) for entry in stats.comparisons]
    return ShortAnswer(_summary(design, stats), winners, findings, list(_cautions(stats)))


def has_many_pairs(stats: Stats) -> bool:
    return sum(not entry.id for entry in stats.comparisons) > MAX_PAIRS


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
    if len(entries) <= MAX_UNCOUNTED:
        return "" if design.hypotheses else "No hypothesis was stated."
    results = list(map(result, entries))
    counts = {kind: results.count(kind) for kind in _VERBS if kind in results}
    if len(counts) == 1:
        outcome = f"all {_VERBS[results[0]][1]}"
    else:
        outcome = listing(f"{count} {_VERBS[kind][count > 1]}" for kind, count in counts.items())
    if design.hypotheses:
        return f"Of the study's {len(entries)} hypotheses, {outcome}."
    return (
        "No hypothesis was stated, so the arms were compared in pairs. "
        f"Of these {len(entries):,} comparisons, {outcome}."
    )


def _finding(design: Design, entry: Comparison) -> Finding:
    claim = design.claim_of(entry)
    notes = list(_notes(design, claim, entry)) if entry.tested else []
    return Finding(heading(entry), result(entry), sentence(claim, entry, design), notes)


def _notes(design: Design, claim: Hypothesis, entry: Comparison) -> Iterator[str]:
    if result(entry) == "refuted":
        yield f"The claim was that {entry.claim}."
    if design.metrics[entry.metric].lower_is_better and entry.limit is None:
        yield f"Lower {design.in_words(entry.metric)} is better."
    if claim.interaction:
        (_, (old, new)), *others = (
            (design.label(factor), tuple(map(design.label, levels)))
            for factor, levels in compared_levels(claim, design.cells).items()
        )
        if len(others) == 1:
            ((factor, (first, second)),) = others
            yield (
                f"The difference is the effect of going from {old} to {new} with "
                f"{factor}={second}, minus that with {factor}={first}."
            )
    elif len(entry.weights) > 2:
        yield "Each mean is averaged over the arms with that level."


def _by_winner(design: Design, stats: Stats) -> Iterator[str]:
    """Those that beat the most arms come first."""
    beaten: dict[tuple[str, str], list[str]] = defaultdict(list)
    for entry in stats.comparisons:
        if result(entry) == "decided":
            sign = 1 if entry.verdict == "better" else -1
            winner, loser = map(stats.label, (entry.a, entry.b)[::sign])
            beaten[winner, design.measure(entry, _direction(design, entry.metric))].append(loser)
    for (winner, measure), losers in sorted(beaten.items(), key=lambda item: -len(item[1])):
        sense = measured(measure, design.analysis.over_questions)
        yield f"{winner} scored better than {listing(losers)} {sense}."


def _cautions(stats: Stats) -> Iterator[str]:
    yield from stats.corrections
    if "open" in map(result, stats.comparisons):
        yield "An open result is no evidence that the arms are equal."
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
        yield "The records of the runs call for further caution."


def _direction(design: Design, metric: str) -> str:
    return " (lower is better)" if design.metrics[metric].lower_is_better else ""


def _within(arm: ArmStats) -> str:
    name = "range" if True in are_ranges([arm]) else "95% interval"
    return f" ({name} {interval(arm.iqm_ci)})" if arm.n > 1 else ""
