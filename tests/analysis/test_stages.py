import numpy as np
import pytest

from rltrials.analysis.power import simulate
from rltrials.analysis.samples import Sample
from rltrials.analysis.verdicts import decide_at_look
from rltrials.errors import UserError
from rltrials.plan.decision_rule import Analysis, Stages
from rltrials.plan.hypotheses import Hypothesis
from rltrials.storage.stats import Evidence
from rltrials.study.registration import binding_registration, register

RULE, STAGES = Analysis(), Stages(5, tuple(range(1, 21)))
CLAIMS = [Hypothesis(id=a + b, arm=a, beats=b) for a, b in ("ab", "ac", "bc")]


def looks(*family):
    """The decisions after looks at which each claim has this one-sided p-value, if it is open."""
    decisions = []
    for look, p_values in enumerate(family, start=1):
        found = [p and Evidence(2 * p, 0, "better", p) for p in p_values]
        decisions = decide_at_look(found, decisions, STAGES, look, RULE)
    return [(decision.status, decision.look) for decision in decisions]


@pytest.mark.parametrize(("size", "seeds"), [(5, 20), (5, 10), (3, 11), (4, 40)])
def test_the_looks_share_the_level(size, seeds):
    stages = Stages(size, tuple(range(seeds)))
    assert sum(1 / stages.multiplier(n + 1) for n in range(stages.looks)) == pytest.approx(1)


def test_claims_close_for_success_or_futility():
    assert [STAGES.futility(look) for look in (1, 2, 3)] == [0.7, 0.35, 0.15]
    assert looks([0.001, 0.71, 0.69]) == [("decided", 1), ("futile", 1), ("open", 1)]
    assert looks([0.3], [0.3], [0.1], [0.012]) == [("decided", 4)]
    assert looks([0.3], [0.3], [0.1], [0.013]) == [("out_of_seeds", 4)]


def test_a_closed_claim_keeps_its_place_in_holms_correction():
    assert looks([0.8, 0.2], [None, 0.003]) == [("futile", 1), ("open", 2)]
    assert looks([1e-4, 0.2], [None, 0.003]) == [("decided", 1), ("decided", 2)]


def test_an_open_claim_keeps_its_least_p_value():
    assert looks([0.003, 0.2], [0.3, 1e-4]) == [("decided", 2), ("decided", 2)]
    first = decide_at_look([Evidence(p, 0, "better", 0) for p in (0.006, 0.4)], [], STAGES, 1, RULE)
    second = decide_at_look(
        [Evidence(p, 0, "better", 0) for p in (0.6, 1e-4)], first, STAGES, 2, RULE
    )
    assert [decision.evidence.look for decision in second] == [1, 2]


def test_equal_arms_seldom_get_a_verdict_and_save_seeds():
    studies = np.random.default_rng(0).normal(size=(200, 3, 20, 1))
    ends = [
        simulate(CLAIMS, dict(zip("abc", map(Sample, arms), strict=True)), RULE, STAGES)
        for arms in studies
    ]
    assert np.mean([any(d.status == "decided" for d in end) for end in ends]) <= 0.05
    assert np.mean([end[0].look for end in ends]) < 2.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stages": 6}, "would take all 6 seeds"),
        ({"stages": 2}, "greater than or equal to 3"),
        ({"seeds": [1, 2, 3, 4]}, "even the last look can give no verdict.*5 seeds would do"),
        ({"analysis": {"exclude_unstable": True}}, "does not go with stages"),
    ],
)
def test_stages_that_cannot_work_are_refused(lab, change, message):
    lab.edit(**{"seeds": [1, 2, 3, 4, 5, 6], "stages": 3} | change)
    with pytest.raises(UserError, match=message):
        lab.grid()


def test_the_order_of_seeds_is_registered(lab):
    lab.edit(seeds=[1, 2, 3, 4, 5, 6], stages=3)
    register(lab.plan_file, lab.grid())
    lab.edit(seeds=[4, 2, 3, 1, 5, 6])
    with pytest.raises(UserError, match=r"stages\.order"):
        binding_registration(lab.plan_file, lab.grid())
