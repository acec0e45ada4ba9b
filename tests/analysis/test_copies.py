"""A copy is no evidence, here among the runs of a table."""

import numpy as np
import pytest

from rltrials.plan.decision_rule import Analysis
from rltrials.study.same_runs import is_telling

BEATS = {"arm": "a", "beats": "b"}


@pytest.mark.parametrize(
    "numbers",
    [
        [500],
        [-200, 0],
        [2 / 3],
        [954 / 1319],
        [0.961328125],
        [float(np.float32(0.955))],
        [9.4, 500],
        [float(np.cumsum([0.1] * 500)[-1])],
    ],
)
def test_honest_runs_may_share_a_simple_score(numbers):
    assert not is_telling(numbers) and not is_telling(sorted(numbers * 10), numbers)


def test_no_two_honest_runs_share_a_curve_or_all_the_digits_of_a_score():
    assert is_telling([22, 35, 120, 310, 500]) and is_telling([23.4, 118.7, 267.3])
    scores = np.random.default_rng(0).normal(0, 1, 500) * np.logspace(-3, 5, 500)
    assert all(is_telling([score]) for score in scores.tolist())


@pytest.mark.parametrize("seed", range(8))
def test_copies_change_no_number(study, seed):
    random = np.random.default_rng(seed)
    runs = {arm: random.normal(n, 1, (5, 1 + seed % 3)).tolist() for n, arm in enumerate("ba")}
    copied = {arm: own + [own[i] for i in random.integers(5, size=3)] for arm, own in runs.items()}
    claims = BEATS, {"arm": "a", "equivalent_to": "b", "margin": 2}
    plain, padded = study(runs, *claims), study(copied, *claims)
    for arm in runs:
        assert padded.arms[arm].model_copy(update={"copies": {}}) == plain.arms[arm]
        assert sorted(padded.arms[arm].copies) == ["6", "7", "8"]
    words = {"sentence", "remarks", "marked"}
    for ours, theirs in zip(padded.comparisons, plain.comparisons, strict=True):
        assert ours.model_dump(exclude=words) == theirs.model_dump(exclude=words)


def test_four_copies_of_one_run_are_one_seed(study):
    result = study({"a": [128.25146204556688] * 4, "b": [101.53018841023571] * 4}, BEATS)
    assert result.comparisons[0].verdict == "too_few_seeds"
    assert (result.arms["a"].n, result.arms["a"].iqm_ci) == (1, None)


def test_equal_final_scores_are_no_copies(study):
    curves = [[np.pi * seed, 100 * np.e] for seed in range(1, 5)]
    for a in (curves, [500] * 4):
        assert study({"a": a, "b": [1, 2, 3, 4]}, BEATS).comparisons[0].verdict == "better"


@pytest.mark.parametrize("best", [0.976271, 0.99**13])
def test_runs_that_come_to_rest_on_an_odd_score_are_no_copies(study, best):
    (entry,) = study({"a": [[0, best, best]] * 4, "b": [0.1, 0.2, 0.3, 0.4]}, BEATS).comparisons
    assert entry.verdict == "better"


def test_rounding_error_is_no_detail():
    assert not is_telling([np.mean([0.1] * (2 + index % 2)).item() for index in range(100)])


def test_a_curve_of_successes_tells_by_its_turns(study):
    curve = np.random.default_rng(0).integers(2, size=40).tolist()
    assert study({"a": [[*curve, 1]] * 4, "b": [0] * 4}, BEATS).arms["a"].n == 1


def test_only_an_arm_whose_runs_are_equal_is_taken_for_deterministic(study):
    rule = Analysis(deterministic=("a", "b"))
    result = study({"a": [50] * 4, "b": [1, 2, 3, 4]}, BEATS, analysis=rule)
    assert (result.arms["a"].constant, result.arms["b"].constant) == (True, False)
    assert result.comparisons[0].p == 2 / 2**4
