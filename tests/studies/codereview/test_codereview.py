import json
from collections import Counter
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from rltrials.api.component import Site
from rltrials.api.environment import evaluation_seeds
from rltrials.api.episodes import play
from rltrials.errors import UserError
from rltrials_studies.code import seccomp
from rltrials_studies.code.bank import mutated, verified
from rltrials_studies.code.mutations import Edit
from rltrials_studies.code.sandbox import Sandbox
from rltrials_studies.code.tasks import Case, read_bundled
from rltrials_studies.codereview.baselines import best_constant
from rltrials_studies.codereview.env import ReviewEnv
from rltrials_studies.codereview.factory import CodeReview, Submissions
from rltrials_studies.codereview.observations import observe
from rltrials_studies.codereview.submissions import (
    ACTIONS,
    Submission,
    Versions,
    View,
    patches_for,
    reward,
    versions,
)
from rltrials_studies.reinforce import Reinforce

TASKS = {task.name: task for task in read_bundled()}
NAMES = ["clamp", "factorial", "mean", "spread", "longest_word", "file_extension", "all_within"]


def write_bank(folder, records):
    (folder / "bank.jsonl").write_text("\n".join(map(json.dumps, records)))
    return CodeReview(functions=str(folder / "bank.jsonl"))


@pytest.fixture(scope="module")
def study(tmp_path_factory, needs):
    needs(seccomp.program(), "Linux on x86-64 or ARM64")
    site = Site(tmp_path_factory.mktemp("review"))
    keys = ("code", "visible", "hidden")
    records = ({key: TASKS[name].to_json()[key] for key in keys} for name in NAMES)
    environment = write_bank(site.inputs, records)
    environment.submissions.build(site)
    return environment, site


@pytest.fixture(scope="module")
def functions(study):
    environment, site = study
    return [
        f for part in ("training", "held_out") for f in environment.submissions.load(site, part)
    ]


def every_submission(functions):
    return [(f.name, submission) for f in functions for submission, _ in f.chances()]


def played(study, policy, task="held_out", episodes=200):
    environment, site = study
    return play([environment.make(site, task)], policy, evaluation_seeds(0, episodes), agent=0)


def mean_return(episodes):
    return fmean(episode.metrics["return"] for episode in episodes)


def test_labels_agree_with_plain_python(functions):
    def passes(task, code):
        exec(code, namespace := {})
        try:
            found = [namespace[task.function](*case.arguments) for case in task.cases]
        except (TypeError, ValueError, ZeroDivisionError):
            return False
        return repr(found) == repr([case.expected for case in task.cases])

    for name, submission in every_submission(functions):
        code = submission.view.code
        assert submission.buggy != passes(TASKS[name], code)
        patched = (patch.apply(code) for patch in submission.view.patches)
        assert submission.patches_pass == tuple(passes(TASKS[name], each) for each in patched)


def test_patches_for_clean_and_buggy_code_come_from_one_generator(functions):
    submissions = [submission for _, submission in every_submission(functions)]
    assert all(each.view.patches == patches_for(each.view.code) for each in submissions)
    kinds = {(each.buggy, each.view.passes_shown) for each in submissions}
    assert kinds == {(False, True), (True, True), (True, False)}


def test_the_same_code_looks_the_same_whether_it_is_the_bug_or_the_original(study):
    code = "def f(x):\n    return x {} 5"
    tasks = [
        replace(
            TASKS["sign"],
            function="f",
            code=code.format(operator),
            visible=(Case((9,), True),),
            hidden=(Case((5,), operator == ">="), Case((6,), True), Case((4,), False)),
        )
        for operator in (">", ">=")
    ]
    with Sandbox() as box:
        strict, loose = (versions(box, mutated(box, verified(box, task, ""))) for task in tasks)
    (twin,) = (bug for bug in loose.buggy if bug.view.code == strict.original.view.code)
    assert twin.buggy and not strict.original.buggy
    envs = [ReviewEnv([Versions("f", each, (), (each,))]) for each in (twin, strict.original)]
    assert data_equivalence(*(env.reset(seed=0) for env in envs), exact=True)
    for action in (1, 1):
        buggy, clean = (env.step(action) for env in envs)
        assert data_equivalence((buggy[0], buggy[4]), (clean[0], clean[4]), exact=True)


def test_half_of_each_functions_episodes_are_buggy_and_the_parts_do_not_meet(study):
    environment, site = study
    seen = {}
    for task in (None, "held_out"):
        episodes = played(study, environment.baseline("random", site), task, 600)
        seen[task] = Counter(episode.details["function"] for episode in episodes)
        buggy = Counter(e.details["function"] for e in episodes if e.details["buggy"])
        assert all(0.38 < buggy[name] / count < 0.62 for name, count in seen[task].items())
    assert sorted([*seen[None], *seen["held_out"]]) == sorted(NAMES)


def test_a_perfect_review_earns_one(functions):
    for _, submission in every_submission(functions):
        env = ReviewEnv([Versions("f", submission, (), (submission,))])
        observation, total = env.reset(seed=0)[0], 0
        for phase in range(3):
            action = int(np.argmax([reward(submission, phase, a) for a in range(ACTIONS)]))
            assert observation["action_mask"][action]
            observation, earned, over, _, info = env.step(action)
            total += earned
        assert over and total == pytest.approx(1) and all(info["metrics"].values())


def test_the_table_of_rewards():
    patches = (Edit("a", 2, "x"), Edit("b", 2, "y"), Edit("a", 3, "z"))
    view = View("", True, patches, (True,) * 3)

    def table(buggy):
        submission = Submission(view, buggy, (True, False, False))
        return [[reward(submission, phase, action) for action in range(5)] for phase in range(3)]

    assert table(buggy=True) == [
        [0, 0.3, 0.2, -0.1, -0.1],
        [0, 0.4, -0.2, -0.2, -0.2],
        [-0.3, 0.3, -0.3, -0.3, -0.3],
    ]
    assert table(buggy=False) == [
        [0.3, -0.1, -0.1, -0.1, -0.1],
        [0.4, 0, -0.2, -0.2, -0.2],
        [0.3, -0.3, -0.3, -0.3, -0.3],
    ]


def test_the_best_constant_is_chosen_on_training_functions_alone(study, functions, monkeypatch):
    environment, site = study
    bug = functions[0].buggy[0]
    only_this_bug = (Versions("f", bug, (), (bug,)),)
    monkeypatch.setattr(
        Submissions, "load", lambda _, site, part: {"training": only_this_bug}[part]
    )
    policy = environment.baseline("best_constant", site)
    assert mean_return(play([ReviewEnv(only_this_bug)], policy, [0], 0)) == pytest.approx(1)
    rule = best_constant(functions)
    assert [rule(observe(bug.view, [0] * phase)) for phase in range(3)] == [[0]] * 3


@pytest.mark.slow
def test_reinforce_learns_something_that_holds_on_other_functions(study, tmp_path):
    environment, site = study
    learner = Reinforce(n_steps=3000)
    trainer = learner.trainer(environment, site, seed=0, steps=3000)
    trainer.update()
    trainer.snapshot(tmp_path)
    learned = mean_return(played(study, learner.policy(environment, site, tmp_path, True, True)))
    random, constant, rule = (
        mean_return(played(study, environment.baseline(name, site)))
        for name in ("random", "best_constant", "follow_case")
    )
    assert random + 0.2 < constant < min(learned, rule) - 0.1


def test_it_keeps_gymnasiums_contract_and_resumes_mid_episode(study):
    environment, site = study
    check_env(environment.make(site), skip_render_check=True)
    first, second = environment.make(site), environment.make(site)
    first.reset(seed=3)
    first.step(1)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    rest = [(env.step(2), env.step(1), env.reset(), env.step(0)) for env in (first, second)]
    assert data_equivalence(*rest, exact=True)


def test_functions_without_bugs_are_refused(study, tmp_path):
    cases = {"visible": ["f('a') == 'a'"], "hidden": ["f('b') == 'b'"]}
    records = [{"name": x, "code": f"def f({x}): return {x}", **cases} for x in "xy"]
    with pytest.raises(UserError, match="has a bug that one patch fixes"):
        write_bank(tmp_path, records).submissions.build(Site(tmp_path))


def test_with_episodes_per_function_each_episode_reviews_the_function_that_it_names(study):
    environment, site = study
    environment = environment.model_copy(update={"episodes_per_function": 3})
    questions, env = environment.questions("held_out"), environment.make(site, "held_out")
    assert Counter(questions) == dict.fromkeys(environment.bank.parts()["held_out"], 3)
    held_out = environment.submissions.load(site, "held_out")
    for seed, name in enumerate(questions):
        env.reset(seed=seed)
        assert held_out[env._function].name == name
