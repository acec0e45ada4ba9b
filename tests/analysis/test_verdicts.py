import itertools
import re

import numpy as np
import pytest
from scipy import optimize, stats

from rltrials.analysis import permutation
from rltrials.analysis.failures import brunner_munzel_p
from rltrials.analysis.permutation import p_greater
from rltrials.analysis.power import simulate
from rltrials.analysis.samples import Sample
from rltrials.analysis.welch import Contrast
from rltrials.errors import UserError
from rltrials.plan.decision_rule import Analysis, holm, underpowered
from rltrials.plan.hypotheses import Hypothesis

LOW, HIGH = [1, 2, 3, 4, 5], [11, 12, 13, 14, 15]
BEATS = {"arm": "a", "beats": "b"}
SAME = {"arm": "a", "equivalent_to": "b"}
NO_WORSE = {"arm": "a", "non_inferior_to": "b"}
FASTER = {"arm": "a", "faster_than": "b", "reaches": 1, "step_share": 0.5}


def arriving(*snapshots):
    """Curves of ten snapshots that reach 1 at the given ones; 11 is never."""
    return [[int(index >= first) for index in range(1, 11)] for first in snapshots]


@pytest.mark.parametrize("seed", range(8))
def test_p_equals_a_listing_of_all_permutations(seed):
    random = np.random.default_rng(seed)
    a, b = random.integers(4, size=(4, 2)), random.integers(4, size=(5, 2))
    ranks = stats.rankdata(np.concatenate([a, b]), axis=0)
    sums = np.array([ranks[list(rows)].sum(axis=0) for rows in itertools.combinations(range(9), 4)])
    together, apart = sums.sum(axis=1), np.add.outer(sums[:, 0], sums[:, 1])
    assert p_greater(Sample(a), Sample(b)) == pytest.approx(np.mean(together >= together[0]))
    assert p_greater(Sample(a, False, True), Sample(b, False, True)) == pytest.approx(
        np.mean(apart >= together[0])
    )


@pytest.mark.parametrize("seed", range(8))
def test_sign_flips_equal_a_listing_of_all(seed):
    scores = np.random.default_rng(seed).integers(-1, 3, size=(6, 3))
    net_wins = np.sign(scores).sum(axis=1)
    sums = np.array(list(itertools.product([1, -1], repeat=6))) @ net_wins
    zero = Sample(np.zeros((1, 3)), constant=True)
    assert p_greater(Sample(scores), zero) == pytest.approx(np.mean(sums >= net_wins.sum()))
    assert p_greater(zero, Sample(scores)) == pytest.approx(np.mean(sums <= net_wins.sum()))


def test_p_is_mann_whitney_on_both_sides_of_the_size_limit(monkeypatch):
    a, b = np.random.default_rng(1).normal(size=(2, 30, 1))
    for method, limit in (("exact", permutation.MAX_OPERATIONS), ("asymptotic", 0)):
        monkeypatch.setattr(permutation, "MAX_OPERATIONS", limit)
        expected = stats.mannwhitneyu(a, b, alternative="greater", method=method).pvalue[0]
        assert p_greater(Sample(a), Sample(b)) == pytest.approx(expected)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.5]) == [0.09, 0.04, 0.09, 0.5]


@pytest.mark.parametrize(
    ("a", "b", "claim", "verdict", "p"),
    [
        (HIGH, LOW, BEATS, "better", 2 / 252),
        (LOW, HIGH, BEATS, "worse", 2 / 252),
        (LOW, LOW, BEATS, "inconclusive", 1),
        ([0] * 5, [0] * 5, BEATS, "inconclusive", 1),
        (HIGH[:3], LOW[:3], BEATS, "too_few_seeds", 0.1),
        (HIGH, LOW, {**BEATS, "by": 5}, "better", 2 / 252),
        (HIGH, LOW, {**BEATS, "by": 20}, "inconclusive", 1),
        (HIGH, LOW, {**BEATS, "metric": "cost"}, "worse", 2 / 252),
        (HIGH, 0.0, BEATS, "too_few_seeds", 2 / 32),
        ([*HIGH, 16], 0.0, BEATS, "better", 2 / 64),
        (0.0, [*HIGH, 16], BEATS, "worse", 2 / 64),
        (LOW, LOW, {**SAME, "margin": 4}, "equivalent", stats.t.sf(4, 4)),
        (LOW, 3.0, {**SAME, "margin": 5}, "equivalent", 1 / 32),
        (HIGH, LOW, {**SAME, "margin": 5}, "better", 2 * stats.t.sf(5, 4)),
        (LOW, HIGH, {**SAME, "margin": 5}, "worse", 2 * stats.t.sf(5, 4)),
        ([1] * 5, [1] * 5, {**SAME, "margin": 1}, "equivalent", 1 / 252),
        ([1], [1] * 30, {**SAME, "margin": 1}, "too_few_seeds", 1),
        (LOW, LOW, {**NO_WORSE, "margin": 3}, "non_inferior", stats.t.sf(3, 4)),
        (HIGH, LOW, {**NO_WORSE, "margin": 3}, "non_inferior", 1 / 252),
        (LOW, LOW, {**NO_WORSE, "margin": 1}, "inconclusive", stats.t.sf(1, 4)),
        (LOW, HIGH, {**NO_WORSE, "margin": 5}, "worse", 2 * stats.t.sf(5, 4)),
        (LOW, HIGH, {**NO_WORSE, "margin": 5, "metric": "cost"}, "non_inferior", 1 / 252),
        ([2] * 5, [1] * 5, {**SAME, "margin": 1}, "inconclusive", 1),
        (arriving(1, 2, 2, 3, 3), arriving(8, 9, 11, 11, 11), FASTER, "better", 2 / 252),
        (arriving(5, 5, 5, 5, 5), arriving(*[11] * 5), FASTER, "better", 2 / 252),
        (arriving(6, 6, 6, 6, 6), arriving(*[11] * 5), FASTER, "inconclusive", 1),
        (arriving(*[11] * 5), arriving(*[11] * 5), FASTER, "inconclusive", 1),
        (arriving(*[11] * 5), arriving(1, 2, 3, 4, 5), FASTER, "worse", 2 / 252),
        (arriving(1, 1, 1), arriving(9, 9, 9), FASTER, "too_few_seeds", 0.1),
    ],
)
def test_verdict(study, a, b, claim, verdict, p):
    (result,) = study({"a": a, "b": b}, claim).comparisons
    assert (result.verdict, result.p_adjusted) == (verdict, pytest.approx(p))
    wanted = ("equivalent", "non_inferior") if "margin" in claim else ("better",)
    assert result.supported == (verdict in wanted)


def test_lower_is_better_turns_every_claim_round(study):
    falling = [[[2 - score for score in run] for run in arriving(*[n] * 5)] for n in (2, 11)]
    result = study(dict(zip("ab", falling, strict=True)), BEATS, FASTER, lower=True)
    assert [entry.verdict for entry in result.comparisons] == ["better", "better"]
    assert result.comparisons[1].step_ratio.model_dump() == {
        "bounds": [0, 200 / 1001],
        "ci": [0, 200 / 1001],
        "steps": [[200] * 5, [None] * 5],
        "censored": [0, 5],
    }


def test_a_small_gain_is_a_win_unless_the_rule_has_a_threshold(study):
    arms = {"a": range(8, 48), "b": range(40)}
    assert study(arms, BEATS).comparisons[0].verdict == "better"
    (result,) = study(arms, BEATS, analysis=Analysis(improvement=0.75)).comparisons
    assert result.p_adjusted < 0.05
    assert result.verdict == "inconclusive"
    assert "above 0.75" in result.sentence


def test_the_guard_is_brunner_munzel_with_half_the_degrees_of_freedom():
    random = np.random.default_rng(3)
    a, b = random.normal(1, 4, 9), random.normal(0, 1, 14)
    theirs = stats.brunnermunzel(b, a, alternative="less")
    df = optimize.brentq(lambda df: stats.t.sf(theirs.statistic, df) - theirs.pvalue, 1, 100)
    ours = brunner_munzel_p(Sample(a[:, None]), Sample(b[:, None]))
    assert ours == pytest.approx(stats.t.sf(theirs.statistic, df / 2))


def test_a_contrast_is_welchs_with_half_the_degrees_of_freedom():
    random = np.random.default_rng(3)
    a, b = random.normal(1, 4, (9, 1)), random.normal(0, 1, (14, 1))
    theirs, ours = (
        stats.ttest_ind(a, b, equal_var=False),
        Contrast.of([(1, Sample(a)), (-1, Sample(b))]),
    )
    assert [ours.value / ours.error, 2 * ours.df] == pytest.approx([*theirs.statistic, *theirs.df])


def test_a_lucky_split_of_a_bimodal_arm_is_no_win(study):
    arms = {"a": [-10, *range(10, 16)], "b": np.linspace(-1, 1, 7).tolist()}
    assert 2 * p_greater(*(Sample(np.array(s)[:, None]) for s in arms.values())) < 0.05
    assert study(arms, BEATS).comparisons[0].verdict == "inconclusive"


def with_a_loss_on_one_task_of_four(loss):
    def edit(rows):
        return [
            [*row[:2], f"t{task}", row[3], row[4] - loss * (row[0] == "a" and task == 3)]
            for row in rows
            for task in range(4)
        ]

    return edit


def test_ranks_do_not_hide_a_large_loss_on_one_task(study):
    arms, claim = {"a": LOW * 4, "b": LOW * 4}, {**SAME, "margin": 2}
    (large,) = study(arms, claim, edit=with_a_loss_on_one_task_of_four(16)).comparisons
    assert (large.verdict, large.difference, large.task_differences["t3"]) == ("worse", -4, -16)
    (small,) = study(arms, claim, edit=with_a_loss_on_one_task_of_four(3)).comparisons
    assert small.verdict == "equivalent"
    assert "On t3 alone the difference was -3, which is beyond the margin." in small.sentence


def test_sentence(study):
    (result,) = study({"a": HIGH, "b": LOW}, BEATS).comparisons
    low, high = result.difference_ci
    assert 0 < low < 10 < high
    assert result.sentence == (
        "a scored better than b on score more often than not (median difference 10, 95% interval "
        "7 to 13; IQM 13 against 3; Holm-adjusted p = 0.008; 5 seeds each)."
    )


def test_a_win_on_ranks_says_when_the_mean_is_worse(study):
    (result,) = study({"a": [-999, *range(20, 39)], "b": range(20)}, BEATS).comparisons
    assert result.verdict == "better"
    assert "do not agree: the difference of means was -31.9." in result.sentence


@pytest.mark.parametrize("seed", range(12))
def test_a_verdict_on_means_agrees_with_the_interval_that_it_prints(study, seed):
    random = np.random.default_rng(seed)
    arms = {
        "a": random.normal(random.normal(0, 2), 1, 8).tolist(),
        "b": random.normal(size=8).tolist(),
    }
    (result,) = study(arms, {**SAME, "margin": 1.5}).comparisons
    low, high = result.margin_ci
    assert (result.verdict == "equivalent") == (low > -1.5 and high < 1.5)
    assert (result.verdict == "better") == (result.difference_ci[0] > 1.5)
    assert (result.verdict == "worse") == (result.difference_ci[1] < -1.5)


def test_a_baseline_has_no_steps_to_count(study):
    with pytest.raises(UserError, match="H1 counts the training steps of b"):
        study({"a": arriving(1, 2), "b": 0.0}, FASTER)


@pytest.mark.parametrize("seed", range(30))
def test_the_dry_run_warns_of_exactly_the_claims_that_the_clearest_scores_lose(seed):
    random = np.random.default_rng(seed)
    seeds = {"a": int(random.integers(2, 9)), "b": int(random.integers(2, 9)), "c": None}
    samples = {
        name: Sample(np.full((count or 1, 1), -float(index)), count is None)
        for index, (name, count) in enumerate(seeds.items())
    }
    kinds = [BEATS, {"arm": "a", "beats": "c"}, {"arm": "b", "equivalent_to": "c", "margin": 9}]
    claims = [Hypothesis(id=f"H{i}", **kinds[k]) for i, k in enumerate(random.integers(3, size=4))]
    verdicts = [decision.verdict for decision in simulate(claims, samples, Analysis())]
    assert "inconclusive" not in verdicts
    assert sorted(re.findall(r"H\d", " ".join(underpowered(claims, Analysis(), seeds, {})))) == [
        h.id for h, verdict in zip(claims, verdicts, strict=True) if verdict == "too_few_seeds"
    ]


def test_the_dry_run_names_the_seeds_that_would_do():
    claims = [Hypothesis(id=f"H{i}", **BEATS) for i in range(4)]
    assert underpowered(claims[:3], Analysis(), {"a": 7, "b": None}, {}) == []
    assert "8 seeds would do" in underpowered(claims, Analysis(), {"a": 7, "b": None}, {})[0]
    assert underpowered([], Analysis(), dict.fromkeys("abcd", 5), {}) == []
    (all_ten,) = underpowered([], Analysis(), dict.fromkeys("abcde", 5), {})
    assert "and 5 more" in all_ten and "6 seeds would do" in all_ten
