"""Arms differ in what their plan says, and in nothing else."""

import itertools

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rltrials.errors import UserError
from rltrials.study.comparability import check_hypotheses, withheld
from rltrials.study.effects import check_confounds

LLM = {"model": "some/model", "learning_rate": 0}
# By kind, what it needs, and a setting that kinds of other families have under other names.
KINDS = {
    "ppo": ({}, {"max_grad_norm": 7}),
    "a2c": ({}, {"max_grad_norm": 7}),
    "recurrent_ppo": ({}, {"max_grad_norm": 7}),
    "reinforce": ({}, {"learning_rate": 7}),
    "sb3": ({"algorithm": "ppo"}, {"options": {"gamma": 0.5}}),
    "grpo": (LLM, {"kl_coef": 7}),
    "trl": (LLM, {"options": {"beta": 7}}),
}


def write_text_plan(lab, **changes):
    for name in ("train", "test"):
        rows = (f'{{"prompt": "{name} {n}", "hinted": "Think. {n}"}}\n' for n in range(3))
        (lab.folder / f"{name}.jsonl").write_text("".join(rows))
    (lab.folder / "paid.py").write_text("def one(completions, **_): return [1] * len(completions)")
    files = {"train": "train.jsonl", "test": "test.jsonl"}
    lab.write_one_run(
        environment={"kind": "dataset", "rewards": "paid:one", **files},
        learner={"kind": "grpo", **LLM},
        evaluation={},
    )
    lab.plan.update(changes)
    lab.edit()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        pair
        for pair in itertools.permutations(KINDS, 2)
        if len({KINDS[k][0] is LLM for k in pair}) < 2 and pair[1] != "reinforce"
    ],
)
def test_a_setting_reaches_an_arm_of_another_kind_or_the_plan_is_refused(lab, first, second):
    needed, setting = KINDS[first]
    other = {"learner": {"kind": second, **KINDS[second][0]}}
    write = (lambda **plan: write_text_plan(lab, **plan)) if needed is LLM else lab.write_one_run
    write(learner={"kind": first, **needed, **setting}, arms={"a": {}, "b": other})
    ((key, value),) = setting.items()
    shared = lab.grid()
    if getattr(shared.arms["b"].learner, key, None) == value:
        return check_confounds(shared)
    with pytest.raises(UserError, match=rf"b would run without learner\..*{key}.*Move such"):
        check_confounds(shared)
    write(learner={}, arms={"a": {"learner": {"kind": first, **needed, **setting}}, "b": other})
    check_confounds(lab.grid())
    assert list(lab.grid().runs) == list(shared.runs)


def test_settings_that_cannot_apply_are_no_fault(lab):
    arms = {"a": {}, "linear": {"learner": {"kind": "reinforce"}}}
    lab.write_one_run(learner={"kind": "ppo", "n_epochs": 4, "learning_rate": 7}, arms=arms)
    check_confounds(lab.grid())
    assert lab.grid().arms["linear"].learner.learning_rate == 7
    lab.write()
    script = {"kind": "command", "run": "true {seed} {budget}", "policy": "json:loads"}
    lab.edit(arms={"a2c": {"learner": {"kind": "a2c"}}, "script": {"learner": script}})
    check_confounds(lab.grid())
    lab.write_one_run(learner=script, arms={"a": {}, "b": {"learner": {"kind": "ppo"}}})
    check_confounds(lab.grid())


def test_a_class_of_ones_own_takes_what_it_declares(lab):
    (lab.folder / "own.py").write_text(
        "from rltrials import Learner\n"
        "class Idle(Learner):\n"
        "    interface = 'control'\n"
        "    def run_training(self, environment, site, context): ...\n"
        "    def policy(self, environment, site, snapshot, greedy, final): ...\n"
    )
    lab.edit(arms={"own": {"learner": {"kind": "own:Idle"}}})
    check_confounds(lab.grid())


def test_a_typo_in_a_block_without_a_kind_is_refused(lab):
    lab.write_one_run(learner={"gama": 0.5}, arms={"a": {"learner": {"kind": "ppo"}}})
    with pytest.raises(UserError, match=r"without learner\.gama"):
        check_confounds(lab.grid())


def test_a_task_of_another_kind_loses_no_setting(lab):
    environment = {"kind": "gymnasium", "max_episode_steps": 9}
    suite = {"CartPole-v1": {}, "game": {"environment": {"kind": "gameboy"}}}
    lab.write_one_run(environment=environment, suite=suite)
    with pytest.raises(UserError, match=r"without environment\.max_episode_steps"):
        check_confounds(lab.grid())


def test_the_two_engines_of_grpo_are_given_their_rate_and_schedule(lab):
    arms = {"ours": {}, "theirs": {"learner": {"kind": "trl"}}}
    write_text_plan(lab, learner={"kind": "grpo", "model": "some/model"}, arms=arms)
    assert "Give `learning_rate` for both" in withheld(lab.grid())["ours against theirs"]
    lab.edit(
        learner={"learning_rate": 1e-5}, hypotheses=[{"id": "H", "arm": "ours", "beats": "theirs"}]
    )
    with pytest.raises(UserError, match="lr_scheduler_type"):
        check_hypotheses(lab.grid())
    check_hypotheses(lab.grid(arms={"ours": {"learner": {"schedule": "linear"}}}))


CHANGES = st.sampled_from(
    [
        {},
        {"learner": {"max_new_tokens": 16}},
        {"learner": {"model": "other/model", "chat_template": False}},
        {"learner": {"kind": "trl", "precision": "bf16"}},
        {"learner": {"temperature": 0.5}},
        {"learner": {"group_size": 2}},
        {"environment": {"prompt_column": "hinted"}},
    ]
)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(CHANGES, CHANGES, st.sampled_from(["", "a", "b", "ab"]), st.booleans())
def test_base_plays_as_each_arm_that_it_is_compared_with(lab, a, b, claimed, sampled):
    def playing(arm):
        learner = arm.learner
        model = (learner.model, learner.chat_template, learner.precision, learner.max_new_tokens)
        return *model, learner.temperature * sampled, arm.environment.prompt_column

    write_text_plan(
        lab,
        arms={"a": a, "b": b},
        baselines=["base"],
        evaluation={"actions": "sampled" if sampled else "greedy"},
        hypotheses=[{"id": name, "arm": name, "beats": "base"} for name in claimed],
    )
    grid = lab.grid()
    rivals = {playing(grid.arms[name]) for name in claimed or "ab"}
    confounded = any("could win without learning" in why for why in withheld(grid).values())
    assert confounded == (len(rivals) > 1)
    assert confounded or {playing(grid.baselines["base"])} == rivals


def test_decoding_is_not_tuned_against_base(lab):
    tuning = {"trials": 2, "budget": 2, "space": {"max_new_tokens": [4, 8]}}
    write_text_plan(lab, baselines=["base"], tuning=tuning)
    assert "differ in learner.max_new_tokens" in withheld(lab.grid())["slow against base"]
