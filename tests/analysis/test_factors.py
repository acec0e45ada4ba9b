import itertools

import numpy as np
import pytest

from rltrials.errors import UserError
from rltrials.study.registration import binding_registration, register

FACTORS = {
    "norm": {"raw": {}, "scaled": {"learner": {"normalize_observations": True}}},
    "rate": {
        "low": {"learner": {"learning_rate": 1e-4}},
        "high": {"learner": {"learning_rate": 1e-3}},
    },
}
CELLS = {
    f"{norm}-{rate}": {"norm": norm, "rate": rate}
    for norm, rate in itertools.product(*FACTORS.values())
}
MAIN = {"factor": "norm", "level": "scaled", "beats": "raw"}
INTERACTION = {"interaction": ["norm", "rate"]}


@pytest.fixture
def crossed(lab):
    lab.write(arms={}, factors=FACTORS, hypotheses=[{"id": "H1", **MAIN}])
    return lab


def judge(study, means):
    arms = {
        arm: (mean + np.linspace(-1, 1, 6)).tolist() for arm, mean in zip(CELLS, means, strict=True)
    }
    return study(arms, MAIN, INTERACTION, cells=CELLS).comparisons


def test_effects_that_add_up_have_no_interaction(study):
    main, interaction = judge(study, [0, 2, 5, 7])
    assert (main.verdict, main.difference, main.n) == ("better", pytest.approx(5), (6,) * 4)
    assert main.sentence.startswith("norm=scaled scored better than norm=raw on mean score")
    assert (interaction.verdict, interaction.difference) == ("inconclusive", 0)


def test_effects_that_cross_have_no_main_effect(study):
    main, interaction = judge(study, [0, 4, 4, 0])
    assert (main.verdict, interaction.verdict) == ("inconclusive", "interaction")
    low, high = interaction.difference_ci
    assert low < -8 < high < 0 and interaction.supported


def test_levels_are_crossed_into_arms(crossed):
    grid = crossed.grid()
    assert grid.plan.cells == CELLS
    learner = grid.arms["scaled-high"].learner
    assert (learner.normalize_observations, learner.learning_rate) == (True, 1e-3)
    crossed.edit(arms={"long": {"learner": {"gamma": 0.999}}, "short": {}})
    assert len(crossed.grid().arms) == 8
    assert crossed.grid().arms["long-raw-low"].learner.gamma == 0.999


def test_an_arm_that_is_not_crossed_counts_in_no_effect(crossed, study):
    crossed.edit(arms={"other": {"crossed": False, "learner": {"learning_rate": 1}}})
    grid = crossed.grid()
    assert grid.plan.cells == CELLS | {"other": {}}
    assert grid.arms["other"].learner.learning_rate == 1
    means = dict(zip(grid.plan.cells, [0, 2, 5, 8, 100], strict=True))
    arms = {arm: (mean + np.linspace(-1, 1, 6)).tolist() for arm, mean in means.items()}
    effects = study(arms, MAIN, INTERACTION, cells=grid.plan.cells).comparisons
    assert [effect.difference for effect in effects] == pytest.approx([5.5, 1])


def test_a_changed_level_needs_an_amendment(crossed):
    register(crossed.plan_file, crossed.grid())
    crossed.edit(factors={"rate": {"low": {"learner": {"learning_rate": 2e-4}}}})
    with pytest.raises(UserError, match=r"arms\.raw-low\.learner\.learning_rate: 0.0001 -> 0.0002"):
        binding_registration(crossed.plan_file, crossed.grid())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arms": {"raw": {}}}, "arms.raw: the factors use this name too"),
        ({"arms": {"raw-low": {}}}, "arms.raw-low: the factors use this name too"),
        ({"arms": {"raw-low": {"crossed": False}}}, "arms.raw-low: the factors use this name too"),
        ({"factors": {"norm": {"raw": {"crossed": False}}}}, "a level is always crossed"),
        ({"arms": {"a": {"learner": {"learning_rate": 1}}}}, "both set learner.learning_rate"),
        (
            {"suite": ["x"], "arms": {"a": {"suite": {"x": {"learner": {"learning_rate": 1}}}}}},
            "both set learner.learning_rate",
        ),
        ({"factors": {"size": {"big": {}}}}, "at least 2"),
        ({"hypotheses": [{"id": "H", **MAIN, "factor": "nrom"}]}, "Did you mean 'norm'"),
        ({"hypotheses": [{"id": "H", **MAIN, "level": "low"}]}, "norm has no level 'low'"),
        ({"hypotheses": [{"id": "H", "interaction": ["norm"]}]}, "two or more different factors"),
        (
            {"factors": {"rate": {"mid": {}}}, "hypotheses": [{"id": "H", **INTERACTION}]},
            "compares two levels of rate",
        ),
    ],
)
def test_factors_that_clash_are_refused(crossed, change, message):
    crossed.edit(**change)
    with pytest.raises(UserError, match=message):
        crossed.grid()
