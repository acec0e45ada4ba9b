"""A verdict in words that could stand in a paper, and that never contradict its numbers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rltrials.analysis.design import Design
from rltrials.plan.hypotheses import Hypothesis
from rltrials.storage.stats import Comparison, Effect
from rltrials.words import counted, listing, number, with_labels

EFFECTS = {
    "median_difference": "median difference",
    "probability_of_improvement": "probability of improvement",
    "mean_difference": "difference of means",
    "mean": "mean",
    "step_ratio": "ratio of median steps",
}


class StatedEffect(NamedTuple):
    name: str
    value: str
    level: str
    ends: str
    """Empty if there is no interval."""

    @property
    def interval(self) -> str:
        return f"{self.level} interval {self.ends}" if self.ends else f"no {self.level} interval"

    def __str__(self) -> str:
        return f"{self.name} {self.value}, {self.interval}"


class Sentence(NamedTuple):
    finding: str
    figures: str
    caveats: list[str]
    """Whatever a reader could otherwise misread."""

    def __str__(self) -> str:
        figures = f" ({self.figures})" if self.figures else ""
        return " ".join([f"{self.finding}{figures}.", *self.caveats])


def sentence(hypothesis: Hypothesis, entry: Comparison, design: Design) -> Sentence:
    if entry.withheld:
        return Sentence(f"Whether {entry.claim} was not tested", "", [entry.withheld])
    p, alpha = entry.p_adjusted, design.analysis.alpha
    # Rounding must not carry a p-value across the level.
    digits = next(n for n in range(3, 16) if (round(p, n) <= alpha) == (p <= alpha))
    facts = [
        str(stated_effect(entry)),
        *_context(entry),
        "Holm-adjusted p " + ("< 0.001" if p < 0.001 <= alpha else f"= {p:.{digits}f}"),
        *([f"mean over {counted(entry.snapshots, 'snapshot')}"] if entry.snapshots else []),
        _evidence(entry) + (f", at look {entry.look}" if entry.look else ""),
    ]
    found = _finding(hypothesis.labelled(design.labels), entry, design.measure(entry))
    return Sentence(found, "; ".join(facts), list(_caveats(hypothesis, entry, design)))


def reworded(entry: Comparison, design: Design) -> Comparison:
    """With the design's labels in its claim and its sentence."""
    claim, entry = design.claim_of(entry), entry.model_copy()
    entry.scope, entry.withheld, *entry.remarks = (
        with_labels(entry.marked.get(text, text), design.labels)
        for text in (entry.scope, entry.withheld, *entry.remarks)
    )
    entry.marked = {}
    entry.claim = claim.labelled(design.labels).claim(design.measure(entry))
    entry.sentence = str(sentence(claim, entry, design))
    return entry


def _finding(hypothesis: Hypothesis, entry: Comparison, metric: str) -> str:
    """The verdict without its figures, given the name of its metric."""
    (a, b), verdict = hypothesis.names, entry.verdict
    if verdict == "too_few_seeds":
        return f"There were too few seeds to test whether {hypothesis.claim(metric)}"
    if verdict == "inconclusive":
        return f"The study did not establish whether {hypothesis.claim(metric)}"
    if verdict == "interaction":
        return f"The effect of {a} on {metric} depended on {b}"
    if hypothesis.limit is not None:
        below = (verdict == "within_limit") == (hypothesis.at_most is not None)
        side = ("at most", "at least") if verdict == "within_limit" else ("less than", "more than")
        return f"{a} scored {side[not below]} {b} on mean {metric}"
    if verdict in ("equivalent", "non_inferior"):
        word = verdict.replace("_", "-")
        return f"{a} was {word} to {b} within {hypothesis.margin:g} on mean {metric}"
    if hypothesis.faster_than:
        goal = f"to reach {hypothesis.reaches:g} on {metric}"
        if verdict == "worse":
            return f"{a} needed more steps than {b} {goal}"
        return f"{a} needed {hypothesis.most_steps} {b} {goal}"
    size = ""
    if hypothesis.margin:
        size = f" by more than the margin of {hypothesis.margin:g}"
    elif hypothesis.by and verdict == "better":
        size = f" by at least {hypothesis.by:g}"
    return f"{a} scored {verdict} than {b}{size} {measured(metric, hypothesis.on_means)}"


def measured(metric: str, on_means: bool) -> str:
    """In what sense one arm scored better than another."""
    return f"on mean {metric}" if on_means else f"on {metric} more often than not"


def _seeds(entry: Comparison) -> str:
    counts = [count for count in entry.n if count]
    if len(set(counts)) > 1:
        return f"{listing(counts)} seeds"
    seeds = "1 seed" if counts[:1] == [1] else f"{counts[0] if counts else 'no'} seeds"
    if len(entry.n) == 1:
        return seeds
    if len(counts) < len(entry.n):
        return f"{seeds} against a constant"
    return f"{seeds} each" if len(counts) == 2 else f"{seeds} in each of {len(counts)} arms"


def _evidence(entry: Comparison) -> str:
    if not entry.questions:
        return _seeds(entry)
    questions = f"{entry.questions:,} questions"
    if entry.question_groups != entry.questions:
        questions += f" in {entry.question_groups:,} groups"
    return f"{_seeds(entry)}, and {questions}" if any(entry.n) else f"paired over {questions}"


def stated_effect(entry: Comparison) -> StatedEffect:
    """What the test of a comparison is about."""
    effect = entry.effect
    assert effect is not None
    name = EFFECTS[effect.of] + (f" (by {effect.by:g})" if effect.by else "")
    low, high = (None if end is None else _end(end, effect) for end in effect.ci or (None, None))
    if ratio := entry.step_ratio:
        value = _ratio_span(*ratio.bounds)
        low = "infinite" if low is None else None if low == "0" else low
    else:
        value = _end(effect.value or 0, effect)
    if low and high:
        ends = f"{low} to {high}"
    elif low:
        ends = low if low == "infinite" else f"at least {low}"
    else:
        ends = f"at most {high}" if high else ""
    return StatedEffect(name, value, percent(effect.level), ends)


def _end(value: float, effect: Effect) -> str:
    """With as many digits as keep it on its side of each threshold."""
    for digits in range(3, 8):
        share = effect.of == "probability_of_improvement"
        text = f"{value:.{digits - 1}f}" if share else number(value, digits)
        shown = float(text.replace(",", ""))
        crossed = [
            it for it in effect.thresholds if (shown > it, shown < it) != (value > it, value < it)
        ]
        if not crossed:
            return text
    if value == crossed[0]:
        return f"{value:.15g}"
    return f"just {'above' if value > crossed[0] else 'below'} {crossed[0]:g}"


def percent(level: float) -> str:
    """98.3%, or 99.97% where fewer digits would hide what is left out."""
    decimals = next(n for n in range(1, 15) if 100 * (1 - level) * 10**n >= 2.999)
    return f"{100 * level:.{decimals}f}".rstrip("0").rstrip(".") + "%"


def _context(entry: Comparison) -> Iterator[str]:
    if ratio := entry.step_ratio:
        a, b = ((n or 1) - censored for n, censored in zip(entry.n, ratio.censored, strict=True))
        yield f"{a} and {b} runs got there"
    elif entry.iqm and entry.difference_of == "iqm":
        yield f"IQM {number(entry.iqm[0])} against {number(entry.iqm[1])}"


def _caveats(hypothesis: Hypothesis, entry: Comparison, design: Design) -> Iterator[str]:
    rule, sign = design.analysis, design.sign(entry.metric)
    yield from _open_ends(entry, design)
    if entry.verdict in ("better", "worse") and not hypothesis.on_means:
        if not hypothesis.faster_than:
            yield from _size_caveats(hypothesis, entry, sign)
    elif entry.verdict == "inconclusive" and entry.p_adjusted <= rule.alpha:
        yield (
            "The interval of the step ratio does not settle it."
            if hypothesis.faster_than
            else f"The study's rule also asks for a probability above {rule.improvement:g} that "
            "one arm clears the other."
        )
    if entry.verdict in ("equivalent", "non_inferior") and hypothesis.margin:
        gaps = {
            task: abs(gap) if hypothesis.equivalent_to else -sign * gap
            for task, gap in entry.task_differences.items()
        }
        if (widest := max(gaps, key=gaps.__getitem__)) and gaps[widest] > hypothesis.margin:
            gap = number(entry.task_differences[widest])
            task = design.label(widest)
            yield f"On {task} alone the difference was {gap}, which is beyond the margin."
    if entry.verdict == "within_limit":
        yield from _tasks_beyond(hypothesis, entry, design)
    for source, words in (
        ("self_reported", "are self-reported"),
        ("imported", "were not measured here"),
    ):
        if arms := [arm for arm in entry.weights if design.sources.get(arm) == source]:
            yield f"The scores of {listing(map(design.label, arms))} {words}."
    yield from _fixed_models(entry, design)
    yield from entry.remarks
    if any(entry.failed_runs):
        counts = zip(entry.weights, entry.failed_runs, strict=True)
        failed = ", ".join(f"{count} of {design.label(arm)}" for arm, count in counts if count)
        yield f"Failed runs ({failed}) ranked last" + (
            ". With no floor known, they stand at the worst score seen, which flatters their arm's "
            "IQM and mean."
            if entry.unfloored
            else ", and scored the floor."
        )
    if entry.status == "decided" and entry.p_look != entry.look:
        yield (
            f"The verdict, its effect and its p-value are from look {entry.p_look}, and passed "
            "only once another hypothesis had closed. The other figures are from later scores."
        )
    if entry.status == "futile":
        yield "It was stopped for futility, as more seeds were unlikely to support the claim."
    elif entry.status == "decided" and design.stages and entry.look != design.stages.looks:
        yield "It stopped early, which tends to exaggerate a result."


def _open_ends(entry: Comparison, design: Design) -> Iterator[str]:
    """Why an effect lacks an end of its interval, or a ratio of steps its value."""
    effect = entry.effect
    assert effect is not None
    low, high = effect.ci or (None, None)
    lacks = [low is None or bool(entry.step_ratio and not low), high is None]
    if effect.agreed:
        yield (
            "All runs scored the same, which does not show how far a rare run could lie. Only the "
            "metric's worst and best scores can then bound the mean"
        ) + (", and they are not both known." if any(lacks) else ".")
    elif any(lacks):
        what = "The interval has no " + ("lower end" if lacks[0] else "upper end")
        what = "There is no interval" if all(lacks) else what
        what = "The ratio has no finite value" if entry.step_ratio and low is None else what
        causes = list(_hidden_sizes(entry, design, lacks))
        few = "so few seeds cannot rule out "
        few += "any value at this level" if all(lacks) else "the values on that side"
        yield f"{what}, as {listing(causes) if causes else few}."
    elif entry.step_ratio and effect.value is None:
        yield f"The ratio has only bounds, as {listing(_hidden_sizes(entry, design, [True] * 2))}."


def _hidden_sizes(entry: Comparison, design: Design, lacks: Sequence[bool]) -> Iterator[str]:
    """The runs that leave the lower or the upper end unknown."""
    names = list(map(design.label, entry.weights))
    if ratio := entry.step_ratio:
        # A run that was slow leaves its own side of the ratio open, and one at step 0 the other.
        for side, (name, steps) in enumerate(zip(names, ratio.steps, strict=True)):
            if lacks[1 - side] and (count := ratio.censored[side]):
                yield f"{counted(count, 'run')} of {name} never got there"
            elif lacks[1 - side] and entry.failed_runs[side]:
                yield f"runs of {name} failed"
            if lacks[side] and (count := steps.count(0)):
                yield f"{counted(count, 'run')} of {name} got there without training"
    elif entry.unfloored:
        yield f"runs of {listing(map(design.label, entry.unfloored))} failed with no floor known"


def _fixed_models(entry: Comparison, design: Design) -> Iterator[str]:
    if not (fixed := [arm for arm in entry.weights if arm in design.fixed]):
        return
    if entry.weights.keys() <= set(design.baselines):
        yield "This holds for these models, and not for the methods that made them."
    else:
        own, it = ("are fixed models", "them") if fixed[1:] else ("is one fixed model", "it")
        names = listing(map(design.label, fixed))
        yield f"{names} {own}, so this does not extend to the method that made {it}."


def _tasks_beyond(hypothesis: Hypothesis, entry: Comparison, design: Design) -> Iterator[str]:
    assert entry.limit is not None
    side, gaps = hypothesis.sign(1), entry.task_differences
    if side * gaps[worst := min(gaps, key=lambda task: side * gaps[task])] < 0 and len(gaps) > 1:
        mean = number(gaps[worst] + entry.limit)
        yield f"On {design.label(worst)} alone the mean was {mean}, which is beyond the limit."


def _size_caveats(hypothesis: Hypothesis, entry: Comparison, sign: int) -> Iterator[str]:
    """Ranks ignore sizes, so the sizes can tell another story."""
    side, least = (sign, hypothesis.by) if entry.verdict == "better" else (-sign, 0)
    sizes = {"IQMs": entry.difference, "means": entry.mean_difference}
    if against := [
        f"{name} was {number(gap)}" for name, gap in sizes.items() if side * gap <= least
    ]:
        yield (
            "The sizes of the scores do not agree: the difference of "
            f"{', and that of '.join(against)}."
        )


def _ratio_span(low: float | None, high: float | None) -> str:
    """A range in which None stands for infinity."""
    if low is None:
        return "infinite"
    if high is None:
        return f"at least {number(low)}" if low else "unknown"
    if low == high:
        return number(low)
    return f"{number(low)} to {number(high)}" if low else f"at most {number(high)}"
