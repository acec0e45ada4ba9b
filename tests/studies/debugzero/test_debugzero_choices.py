"""`answer: choice` and the baselines, on the obfuscated functions that the bundled study uses."""

from collections import Counter

import pytest

from rltrials.api.episodes import play
from rltrials.api.text import Answer
from rltrials.errors import UserError
from rltrials_studies.debugzero.factory import DebugZero

pytestmark = pytest.mark.slow

CHOICE = {"answer": "choice", "obfuscate": True, "pilot": True}


def test_the_repair_is_on_offer_and_the_prompt_does_not_show_the_bug(prepared):
    settings, site = prepared(**CHOICE, episodes_per_function=2)
    clean = {it.task.name: it.task.code for it in settings.bank.load(site, "held_out")}
    env, asked = settings.make(site, "held_out"), []
    for seed in range(32):
        prompt, _ = env.reset(seed=seed)
        asked.append(prompt.function)
        assert prompt.user.startswith("def func(") and "\n" not in prompt.user
        offered = {prompt.read(choice): choice for choice in prompt.choices}
        assert prompt.code not in offered
        *_, over, _, info = env.step(Answer(offered[clean[prompt.function]]))
        assert over and info["metrics"]["pass_rate"] == 1
    assert asked == settings.questions("held_out") and set(Counter(asked).values()) == {2}


def test_every_proposal_is_a_bug_and_pays_the_share_of_failed_repairs(prepared):
    settings, site = prepared(**CHOICE, proposer_share=0.9, trials=4)
    clean = {it.task.name: it.task.code for it in settings.bank.load(site, "training")}
    env, paid = settings.make(site), {}
    for seed in range(10):
        prompt, _ = env.reset(seed=seed)
        if prompt.role != "proposer":
            continue
        prompt, *_, info = env.step(Answer(prompt.choices[seed % len(prompt.choices)]))
        assert info["logged"]["valid_rate"]
        (repair,) = (it for it in prompt.choices if prompt.read(it) == clean[prompt.function])
        for trial in range(4):
            *_, info = env.step(Answer(repair if trial < seed % 5 else "nonsense"))
        paid[seed % 5] = info["paid"]["proposer"]
    assert paid == {0: 1, 1: 0.75, 2: 0.5, 3: 0.25, 4: 0}
    remembered = env.curriculum.state_dict()
    assert remembered["pool"] and remembered["by_family"] == remembered["by_function"] == {}


def test_counting_beats_chance_and_running_the_tests_beats_counting(prepared):
    settings, site = prepared(**CHOICE)
    env = settings.make(site, "held_out")
    chance, counting, search = (
        sum(
            episode.metrics["pass_rate"]
            for episode in play([env], settings.baseline(name, site), range(48), 3000)
        )
        for name in ("random_edit", "counting_rule", "test_guided_search")
    )
    assert 0 < 2 * chance < counting < search


def test_choices_need_a_learner_that_keeps_to_them(lab):
    lab.write(
        environment={"kind": "debugzero", **CHOICE},
        learner={"kind": "grpo", "model": "HuggingFaceTB/SmolLM2-135M-Instruct"},
        arms={"free": {}},
        baselines=[],
        metric="pass_rate",
        hypotheses=[],
    )
    with pytest.raises(UserError, match="Set `constrain: true`"):
        lab.grid()
    assert lab.grid(learner={"constrain": True}).arms


def test_only_held_out_functions_can_be_left_out():
    first, *others = DebugZero().bank.parts()["held_out"]
    assert DebugZero(episodes_per_function=1, leave_out=[first]).questions("held_out") == others
    with pytest.raises(ValueError, match="no held-out function"):
        DebugZero(episodes_per_function=1, leave_out=["nowhere"])
    with pytest.raises(UserError, match=rf"leave_out: \[{first}\]"):
        DebugZero(episodes_per_function=1).evaluated_functions(usable=others)
