"""The statistics of docs/reference/statistics.md, written again without any code of rltrials."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass
class Arm:
    """Its distinct runs, normalised, and signed so that higher is better."""

    scores: np.ndarray
    """(seeds, tasks)"""
    failed: np.ndarray
    """(seeds, tasks)"""
    constant: bool
    apart: bool
    """Whether each task had runs of its own."""
    true_floor: bool

    def ranked(self, depth=1):
        """The favoured arm's failed runs go even below the other's, at depth 2."""
        return np.where(self.failed, -1e9 * depth, self.scores)


@dataclass
class Evidence:
    verdict: str
    """The one that holds if `p` is small enough."""
    p: float
    p_claim: float
    exact: bool = True
    """With failed runs on the favoured side, `p` is only the least that may be reported."""
    least: float = 0
    withheld: bool = False


def iqm(scores):
    return stats.trim_mean(scores, 0.25, axis=None)


def wins(a, b):
    """(a's seeds, b's seeds, tasks)"""
    a, b = np.round(a, 9)[:, None], np.round(b, 9)[None]
    return (a > b) + (a == b) / 2


def holm(p_values):
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(1, stepped[np.argsort(order)]).round(12).tolist()


def _tail(strata, observed):
    """The chance that one draw from each of these lists sums to at least so much."""
    chances = Counter({0: 1.0})
    for draws in strata:
        before, chances = chances, Counter()
        for (total, chance), (draw, count) in itertools.product(
            before.items(), Counter(draws).items()
        ):
            chances[total + draw] += chance * count / len(draws)
    return sum(chance for total, chance in chances.items() if total >= observed)


def permutation_p(a, b, apart=False):
    """One-sided, by listing every way to deal the seeds to the two arms."""
    ranks = stats.rankdata(np.round(np.vstack([a, b]), 9), axis=0)
    columns = ranks.T if apart else [ranks.sum(axis=1)]
    dealt = [list(map(sum, itertools.combinations(it.tolist(), len(a)))) for it in columns]
    return _tail(dealt, ranks[: len(a)].sum())


def sign_p(a, b, apart):
    net = (2 * wins(a, b) - 1).reshape(-1, a.shape[1])
    return _tail([(it, -it) for it in (net.ravel() if apart else net.sum(axis=1))], net.sum())


def student(weighted, apart):
    """The standard error of a weighted sum of means, and half of Welch's degrees of freedom."""
    terms = []
    for weight, scores in weighted:
        samples = scores.T / scores.shape[1] if apart else [scores.mean(axis=1)]
        count = len(scores)
        terms += [(weight**2 * it.var(ddof=1) / count, count - 1) for it in samples if count > 1]
    variance = sum(term for term, _ in terms)
    if variance < 1e-20:
        return 0, 1
    return math.sqrt(variance), variance**2 / sum(term**2 / df for term, df in terms) / 2


def _above(excess, error, df):
    return stats.t.sf(excess / error, df) if error else float(round(excess, 9) <= 0)


def ranks_p(first, second, constant, apart):
    return sign_p(first, second, apart) if constant else permutation_p(first, second, apart)


def on_ranks(claim, a, b, threshold):
    constant = a.constant or b.constant

    def one_sided(first, second):
        """The permutation test and Brunner and Munzel's must both pass."""
        won = wins(first, second)
        error, df = student([(1, won.mean(axis=1)), (1, won.mean(axis=0))], a.apart)
        guard = _above(won.mean() - 0.5, error, df) if error and not constant else 0
        return max(ranks_p(first, second, constant, a.apart), guard)

    bar = b.scores + claim["by"] if "by" in claim else b.ranked()
    p_claim = one_sided(a.ranked(2), bar)
    for verdict, arm, other in ("better", a, bar), ("worse", b, a.ranked()):
        if (share := wins(arm.ranked(), other).mean()) > 0.5:
            verdict = verdict if share > threshold else "inconclusive"
            p = 2 * one_sided(arm.ranked(2), other)
            return Evidence(verdict, p, p_claim, not arm.failed.any())
    return Evidence("inconclusive", 1, p_claim)


def on_means(claim, weighted):
    value = sum(weight * arm.scores.mean() for weight, arm in weighted)
    error, df = student([(weight, arm.scores) for weight, arm in weighted], weighted[0][1].apart)
    margin = claim.get("margin", 0)
    bottom, top = -margin, margin or claim.get("by", 0)
    over_bottom, over_top = (_above(value - end, error, df) for end in (bottom, top))
    under_bottom, under_top = (_above(end - value, error, df) for end in (bottom, top))
    found = Evidence("inconclusive", 1, over_top)
    if "equivalent_to" in claim:
        found = Evidence("equivalent", p := max(over_bottom, under_top), p)
    if "non_inferior_to" in claim:
        found = Evidence("non_inferior", over_bottom, over_bottom)
    if "interaction" in claim:
        found = Evidence("interaction", 2 * (p := min(over_top, under_top)), p)
    elif round(value, 9) < bottom:
        found = Evidence("worse", 2 * under_bottom, found.p_claim)
    elif round(value, 9) > top and found.verdict != "non_inferior":
        found = Evidence("better", 2 * over_top, found.p_claim)
    failed = [
        arm for weight, arm in weighted if arm.failed.any() and favours(found.verdict, weight)
    ]
    found.exact = not failed
    return found if all(arm.true_floor for arm in failed) else withheld()


def on_limit(claim, arm, scores, bounds):
    """`scores` are in the metric's own direction. `bounds` are the ends of each task's range."""
    side, limit = (1, claim["at_least"]) if "at_least" in claim else (-1, claim["at_most"])

    def above(sign):
        runs = sign * (scores if arm.apart else scores.mean(axis=1, keepdims=True))
        if not np.ptp(runs.round(9), axis=0).any():
            least, value = min(sign * it for it in bounds), runs.mean()
            if math.isinf(least) or round(value - sign * limit, 9) <= 0:
                return 1
            return max((sign * limit - least) / (value - least), 0) ** len(runs)
        means, worst = runs.mean(axis=0), runs.min(axis=0) - 1.5 * np.ptp(runs, axis=0)
        runs = np.vstack([runs, means + (worst - means) / math.sqrt(len(means))])
        return _above(runs.mean() - sign * limit, *student([(1, runs)], arm.apart))

    if arm.failed.any():
        return withheld()
    if side * round(scores.mean() - limit, 9) >= 0:
        return Evidence("within_limit", above(side), above(side))
    return Evidence("beyond_limit", 2 * above(-side), above(side))


def is_limit(claim):
    return "at_most" in claim or "at_least" in claim


def withheld():
    return Evidence("inconclusive", 1, 1, withheld=True)


def favours(verdict, weight):
    """Whether it is a claim of an arm with this weight."""
    sides = {
        "better": [1],
        "non_inferior": [1],
        "within_limit": [1],
        "worse": [-1],
        "equivalent": [1, -1],
    }
    return np.sign(weight) in (sides | {"interaction": [1, -1]}).get(verdict, [])


def on_speed(claim, arms, steps, budgets):
    """`steps` has each seed's steps to the score, or infinity.

    A verdict also needs a bootstrap interval to agree, which is not repeated here.
    """
    constant, share = any(arm.constant for arm in arms), claim["step_share"]

    def sooner(one, other, factor):
        own = np.where(arms[one].failed.any(axis=1), np.inf, steps[one])
        limit = factor * np.minimum(steps[other], budgets[other] + 1)
        return ranks_p(limit[:, None], own[:, None], constant, apart=False)

    better, worse = sooner(0, 1, share), sooner(1, 0, 1 / max(1, share))
    exact = not any(arm.failed.any() for arm in arms)
    return Evidence("better" if better <= worse else "worse", 2 * min(better, worse), better, exact)


def least_p(claim, arms):
    """That of the clearest permutation."""
    counts = [0 if arm.constant else len(arm.scores) for arm in arms] + [0] * is_limit(claim)
    if 1 in counts and is_on_means(claim):
        return 1
    ways = math.prod(
        math.comb(a + b, a) if a and b else 2 ** (a + b)
        for a, b in zip(sorted(counts)[: len(counts) // 2], sorted(counts)[::-1], strict=False)
    )
    strata = arms[0].scores.shape[1] if arms[0].apart and "faster_than" not in claim else 1
    return min(1, (1 if "margin" in claim or is_limit(claim) else 2) / ways**strata)


def is_on_means(claim):
    return "margin" in claim or is_limit(claim) or "arm" not in claim


def weights(claim, levels):
    """By arm, given each arm's levels, the weight of its mean in a claim."""
    other = next((claim[key] for key in CLAIMS if key in claim), None)
    if is_limit(claim):
        return {claim["arm"]: 1}
    if "arm" in claim:
        return {claim["arm"]: 1, other: -1}
    if "factor" in claim:
        compared = {claim["factor"]: [other, claim["level"]]}
    else:
        compared = {
            factor: list(dict.fromkeys(own[factor] for own in levels.values()))
            for factor in claim["interaction"]
        }
    return {
        arm: math.prod(2 * pair.index(own[factor]) - 1 for factor, pair in compared.items())
        * (2 ** len(compared) / len(levels))
        for arm, own in levels.items()
    }


CLAIMS = ("beats", "equivalent_to", "non_inferior_to", "faster_than")


def decide(family, alpha):
    """For each claim its p-value, its adjusted p-value and its verdict."""
    adjusted, best = holm([it.p for it in family]), holm([it.least for it in family])
    return [
        (
            it.p,
            p,
            "too_few_seeds" if least > alpha else it.verdict if p <= alpha else "inconclusive",
        )
        for it, p, least in zip(family, adjusted, best, strict=True)
    ]


def multiplier(look, looks):
    return 2 if look == looks else 2 * (looks - 1)


def decide_in_stages(evidence, claims, seeds, size, alpha, futility):
    """As `decide`, and the seeds that each claim took. `evidence` takes a claim and a count."""
    looks = math.ceil(seeds / size)
    kept, taken, closed, decided = [None] * claims, [0] * claims, set(), {}
    for look in range(1, looks + 1):
        count = min(seeds, look * size)
        for index in set(range(claims)) - closed:
            new, taken[index] = evidence(index, count), count
            new.p = min(1, new.p * multiplier(look, looks))
            seen = [new] if new.withheld or look == 1 else [kept[index], new]
            kept[index] = min(seen, key=lambda it: (it.verdict == "inconclusive", it.p))
            limit = np.interp(count / seeds, [0, 0.25, 0.5, 0.75, 1], [1, 0.7, 0.35, 0.15, 0.05])
            if new.withheld or (futility and new.p_claim > round(limit, 2)):
                closed.add(index)
        adjusted = holm([it.p for it in kept])
        for index, (it, p) in enumerate(zip(kept, adjusted, strict=True)):
            if p <= alpha and it.verdict != "inconclusive":
                decided.setdefault(index, (it.p, p, it.verdict))
                closed.add(index)
        if len(closed) == claims:
            break
    undecided = [(it.p, p, "inconclusive") for it, p in zip(kept, adjusted, strict=True)]
    return [decided.get(index, undecided[index]) for index in range(claims)], taken
