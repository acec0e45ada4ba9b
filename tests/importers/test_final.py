import numpy as np
import pytest

from rltrials.analysis.binning import bin_edges, bin_means
from rltrials.errors import UserError
from rltrials.importers.steps import final_score


def table(runs):
    """CSV text from {(arm, seed): {step: score}}."""
    rows = [f"{a},{s},{step},{v}\n" for (a, s), run in runs.items() for step, v in run.items()]
    return "arm,seed,step,score\n" + "".join(rows)


@pytest.mark.parametrize(
    ("rule", "score"), [("last", 8), ("0.5%", 8), ("10%", 8), ("11%", 6), ("100%", 3.8)]
)
def test_a_final_score(rule, score):
    steps, values = np.array([0, 50, 90, 100, 100]), np.array([0.0, 1, 2, 7, 9])
    assert final_score(steps, values, rule) == score


def test_bins_are_wide_enough_for_a_typical_run():
    assert bin_edges([np.arange(3, 100, 24), np.arange(4, 101, 24)]).tolist() == [25, 50, 75, 100]
    assert len(bin_edges([np.arange(10_000)])) == 100
    means = bin_means(
        np.array([0, 10, 11, 12, 31]), np.array([1, 3, 5, np.nan, 9]), np.arange(1, 4) * 10
    )
    np.testing.assert_equal(means, [2, 5, np.nan])


def test_a_short_run_is_named_and_neither_stretched_nor_dropped(save, follow, analyze):
    ends = {1: 80, 2: 100, 3: 100}
    runs = {("a", seed): {s: s for s in range(20, end + 1, 20)} for seed, end in ends.items()}
    save("s.csv", table(runs | {("random", 1): {0: 0}}))
    with pytest.raises(UserError, match=r"a seed 1 ends at step 80.*`--step 80`"):
        analyze("s.csv --metric score")
    earlier = analyze("s.csv --metric score --step 80")
    assert earlier.arms["a"].mean == 80 and "after step 80 were left out" in earlier.warnings[0]
    advice, stats = follow("s.csv", "score")
    assert advice == ["--final last", "--step 80"] and stats.arms["a"].mean == 80
    assert (stats.arms["random"].step, stats.arms["random"].baseline) == (0, True)


def test_runs_that_share_no_step_are_binned(save, analyze):
    runs = {
        (arm, seed): {step: step // 100 for step in range(seed, end, 10)}
        for arm, end in (("a", 1000), ("b", 1005))
        for seed in (1, 2)
    }
    runs["a", 1][11] = "nan"
    save("s.csv", table(runs))
    with pytest.raises(UserError, match=r"tenth of its steps\.$"):
        analyze("s.csv --metric score")
    stats = analyze("s.csv --metric score --final 20%")
    assert [arm.step for arm in stats.arms.values()] == [1002, 1002]
    curve = stats.arms["a"].curve
    assert curve.iqm[-1] == stats.arms["a"].iqm == 8.5
    assert curve.iqm[curve.steps.index(551)] == 5
    assert "NaN for a while" in stats.warnings[0] and "bins of about 10" in stats.warnings[2]
    assert analyze("s.csv --metric score --final last --step 300").arms["a"].iqm == 2


def test_a_final_score_that_is_not_finite_stops_the_analysis(save, analyze):
    save("s.csv", table({("a", 1): {95: 1, 100: "nan"}}))
    with pytest.raises(UserError, match="line 3: a seed 1 has no finite score"):
        analyze("s.csv --metric score --final 10%")


def test_a_blank_is_a_step_that_was_not_logged_unless_it_is_censored(save, analyze):
    save("s.csv", table({("a", 1): {1: 5, 2: ""}}))
    stats = analyze("s.csv --metric score --final last")
    assert stats.arms["a"].mean == 5 and "were passed over" in stats.warnings[0]
    assert analyze("s.csv --metric score --final last --censored-at 9").arms["a"].mean == 9
    save("s.csv", table({("a", 1): {1: 5}, ("a", 2): {1: ""}}))
    with pytest.raises(UserError, match="a seed 2 has no finite score"):
        analyze("s.csv --metric score --final last")
