"""A verdict as one sentence that could stand in a paper."""

from rltrials.plan.hypotheses import Analysis, Hypothesis
from rltrials.storage.stats import Comparison


def number(value: float, digits: int = 3) -> str:
    """So many significant digits, or all that stand before the point."""
    whole = 10 ** (digits - 1) <= abs(value) < 1e12
    return f"{value:,.0f}" if whole else f"{value + 0.0:.{digits}g}"


def sentence(hypothesis: Hypothesis, entry: Comparison, metric: str, analysis: Analysis) -> str:
    """The sentence for one entry of `comparisons`, given the name of its metric."""
    a, b = entry.n
    if a and b:
        seeds = f"{a} seed{'s' * (a > 1)} each" if a == b else f"{a} and {b} seeds"
    else:
        seeds = f"{a or b or 'no'} seed{'s' * ((a or b) != 1)} against a constant"
    p = entry.p_adjusted
    facts = [
        *(_steps(entry) if hypothesis.faster_than else _scores(entry)),
        "Holm-adjusted p " + ("< 0.001" if p < 0.001 else f"= {p:.3f}"),
        seeds,
    ]
    finding = _finding(hypothesis, entry.verdict, metric)
    if entry.verdict == "inconclusive" and p <= analysis.alpha:
        finding += (
            ", as the interval of the step ratio does not settle it"
            if hypothesis.faster_than
            else f", as the rule also asks for a probability above {analysis.improvement:g} that "
            "one arm clears the other, with an interval that excludes 0.5"
        )
    return f"{finding} ({'; '.join(facts)})."


def _finding(hypothesis: Hypothesis, verdict: str, metric: str) -> str:
    a, b, claim = hypothesis.arm, hypothesis.other, hypothesis.claim(metric)
    if verdict == "too_few_seeds":
        return f"There were too few seeds to test whether {claim}"
    if verdict == "inconclusive":
        return f"The study did not establish whether {claim}"
    if verdict == "equivalent":
        return f"{a} was equivalent to {b} within {hypothesis.margin:g} on {metric}"
    if hypothesis.faster_than:
        goal = f"to reach {hypothesis.reaches:g} on {metric}"
        if verdict == "worse":
            return f"{a} needed more steps than {b} {goal}"
        return f"{a} needed at most {hypothesis.step_share:g} times the steps of {b} {goal}"
    size = ""
    if hypothesis.margin:
        size = f" by more than the margin of {hypothesis.margin:g}"
    elif hypothesis.by and verdict == "better":
        size = f" by at least {hypothesis.by:g}"
    return f"{a} scored {verdict} than {b}{size} on {metric}"


def _scores(entry: Comparison) -> list[str]:
    low, high = entry.probability_of_improvement_ci
    return [
        f"IQM {number(entry.iqm[0])} against {number(entry.iqm[1])}",
        f"probability of improvement {entry.probability_of_improvement:.2f}, "
        f"95% interval {low:.2f} to {high:.2f}",
    ]


def _steps(entry: Comparison) -> list[str]:
    ratio = entry.step_ratio
    assert ratio is not None
    arrived = [(n or 0) - censored for n, censored in zip(entry.n, ratio.censored, strict=True)]
    return [
        f"ratio of median steps {_span(*ratio.bounds)}, 95% interval {_span(*ratio.ci)}",
        f"{arrived[0]} and {arrived[1]} runs got there",
    ]


def _span(low: float | None, high: float | None) -> str:
    """A range in which None stands for infinity."""
    if low is None:
        return "infinite"
    if high is None:
        return f"at least {number(low)}" if low else "unknown"
    if low == high:
        return number(low)
    return f"{number(low)} to {number(high)}" if low else f"at most {number(high)}"
