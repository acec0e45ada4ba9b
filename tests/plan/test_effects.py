"""A setting has its effect or is refused, and the report lists every difference between arms."""

import json
import random
import shutil
from itertools import combinations

import pytest

import rltrials
from rltrials.errors import UserError
from rltrials.jobs.evaluate import evaluate
from rltrials.jobs.sampler import propose
from rltrials.jobs.train import train
from rltrials.report.text.arms import arm_descriptions, settings
from rltrials.report.text.methods import evaluation, tuning_sentence
from rltrials.storage.paths import glob
from rltrials.storage.runs import TrialRecord
from rltrials.study.comparability import withheld
from rltrials.study.effects import check_effects
from rltrials.workflow.preflight import check_components

SCORES = {"files": "log.csv", "key": "score", "final": "last"}
SCRIPT = {"kind": "command", "run": "true {seed} {budget} {task}", "scores": SCORES}
PPO = {"kind": "ppo", "n_envs": 1, "n_steps": 32, "batch_size": 16}
SAC = {"kind": "sb3", "algorithm": "sac", "options": {"policy_kwargs": {"net_arch": [8]}}}
PENDULUM = {"kind": "gymnasium", "id": "Pendulum-v1", "max_episode_steps": 4}

ENVIRONMENTS = '''
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

LINE = Box(-1, 1, (1,), np.float32)


class Costly(gymnasium.Env):
    """Five steps, which cost 0, 1, 0, 2 and 1."""

    observation_space = action_space = LINE

    def __init__(self, whole=False, price=1):
        self.price = price
        self.action_space = Box(0, 1, (3,), np.int8) if whole else LINE

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.costs = []
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.costs.append(cost := self.price * [0.0, 1.0, 0.0, 2.0, 1.0][len(self.costs)])
        over = len(self.costs) == 5
        info = dict.fromkeys(["cost", "is_success"], cost) | {"safe": cost == 0}
        info |= {"hit": cost > 0, "broken": any(self.costs)}
        info |= {"total": sum(self.costs), **({"final": 7} if over else {})}
        return np.zeros(1, np.float32), 0.0, over, False, info


class Reach(gymnasium.Env):
    observation_space = Dict(observation=LINE, achieved_goal=LINE, desired_goal=LINE)
    action_space = LINE

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return dict.fromkeys(self.observation_space, np.zeros(1, np.float32)), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {"effort": 5.0}

    def compute_reward(self, achieved, desired, infos):
        efforts = [info.get("effort", 0) for info in infos]
        with open(__file__ + ".log", "a") as log:
            print(*efforts, file=log)
        return -np.array(efforts, float)
'''


def write(lab, learner, *arms, **plan):
    arms = {name: {"learner": own} for name, own in zip("abcdefgh", arms, strict=False)}
    lab.write(learner=learner, arms=arms, hypotheses=[], baselines=[], **plan)


def own(lab, name, **environment):
    (lab.folder / "effortful.py").write_text(ENVIRONMENTS)
    return {"kind": "gymnasium", "id": f"effortful:{name}", "max_episode_steps": 5, **environment}


@pytest.mark.parametrize(
    ("learner", "changes", "cause"),
    [
        (PPO, {}, "the same settings and seeds"),
        (PPO, {"gamma": 0.99}, "the same settings and seeds"),
        (PPO, {"match_size": True}, "learner.match_size, to no effect: it needs an observation"),
        (PPO | {"vector_encoder": "none"}, {"features_dim": 32}, "learner.features_dim"),
        (PPO | {"n_epochs": 1, "batch_size": 32}, {"clip_range": 0.1}, "raise `n_epochs`"),
        (SAC, {"options": {"tau": 0.005, "verbose": 1}}, "learner.options.tau"),
        (SAC, {"options": {"sde_sample_freq": 4}}, "it needs `use_sde`"),
        (SAC, {"frame_stack": 1}, "learner.frame_stack"),
        (SCRIPT, {"options": {"anneal": None}}, "learner.options.anneal"),
        (SCRIPT | {"arguments": "--x 1"}, {"arguments": [], "options": {"x": 1}}, "very same"),
    ],
)
def test_arms_that_would_do_the_very_same_are_refused(lab, learner, changes, cause):
    write(lab, learner, {}, changes, environment={} if "run" in learner else PENDULUM)
    with pytest.raises(UserError, match=f"arms: a and b .*{cause}"):
        check_components(lab.study())


def test_a_setting_of_the_environment_must_have_an_effect(lab):
    lab.write(environment={"kind": "gameboy", "start_sampling": "least_visited"})
    with pytest.raises(UserError, match=r"environment\.start_sampling has no effect in slow, fast"):
        check_components(lab.study())


def test_a_script_must_be_told_its_task(lab):
    write(lab, SCRIPT, {}, {"run": "true {seed} {budget}"}, environment={}, suite=["x", "y"])
    with pytest.raises(UserError, match="runs the same command on x and y"):
        check_components(lab.study())


def test_equal_arms_that_have_begun_resume_and_get_no_verdict(lab, play_out):
    lab.write_dial({"a": {}, "b": {}}, seeds=[1])
    check_components(study := play_out(lab.study()))
    assert "do the very same" in withheld(study.grid)["a against b"]


def test_a_setting_must_have_an_effect_in_some_arm(lab):
    learner = {"kind": "grpo", "model": "some/model", "clip_high": 0.28}

    def check(*arms):
        write(lab, learner, *arms, environment={"kind": "boardsim"})
        check_effects((study := lab.study()).grid, study.site())

    check({}, {"minibatches": 2})
    with pytest.raises(UserError, match=r"learner\.clip_high has no effect in a, b"):
        check({}, {"learning_rate": 0.5})


def test_a_setting_with_no_effect_is_not_tuned(lab):
    tuning = {"trials": 2, "budget": 8, "space": {"options.sde_sample_freq": [2, 4]}}
    write(lab, SAC, {}, environment=PENDULUM, tuning=tuning)
    with pytest.raises(UserError, match="sde_sample_freq has no effect in a"):
        check_components(lab.study())
    lab.edit(tuning={"space": {"options.use_sde": [True, False]}})
    check_components(lab.study())


@pytest.mark.parametrize("seed", range(12))
def test_arms_are_refused_or_differ_in_what_the_report_lists(lab, seed):
    draw = random.Random(seed)
    choices = {"kind": ["ppo", "a2c"], "gamma": [0.9, 0.99], "n_steps": [32, 48]}
    arms = [
        {key: draw.choice(values) for key, values in choices.items() if draw.random() < 0.6}
        for _ in range(3)
    ]
    write(lab, PPO, *({"kind": "ppo"} | arm for arm in arms))
    study = lab.study()
    resolved = {name: settings(arm) for name, arm in study.grid.arms.items()}
    if len({json.dumps(own) for own in resolved.values()}) < len(arms):
        with pytest.raises(UserError, match="their runs would be copies"):
            check_components(study)
        return
    check_components(study)
    described = arm_descriptions(study.grid)
    for a, b in combinations(resolved, 2):
        for key in resolved[a].keys() & resolved[b].keys():
            if resolved[a][key] != resolved[b][key]:
                assert all(f"`{key}`: {resolved[it][key]}" in described[it] for it in (a, b))
        steps = {study.grid.arms[name].steps for name in (a, b)}
        assert len(steps) == 1 or any("144" in line for line in described[a] + described[b])


def test_the_report_lists_how_an_arm_differs_from_a_baseline(lab):
    lab.write(arms={"slow": {"environment": {"max_episode_steps": 9}}}, hypotheses=[])
    assert arm_descriptions(lab.grid()) == {
        "slow": ["`environment.max_episode_steps`: 9"],
        "random": ["It acts at random.", "`environment.max_episode_steps`: null"],
    }


def test_her_gets_the_info_that_it_is_asked_to_copy(lab, play_out):
    options = {"replay_buffer_class": "HerReplayBuffer", "learning_starts": 10, "batch_size": 8}
    options |= {"replay_buffer_kwargs": {"copy_info_dict": True}, "buffer_size": 99}
    write(lab, SAC, {"options": options}, environment=own(lab, "Reach"), seeds=[1], budget=16)
    play_out(lab.study())
    assert set((lab.folder / "effortful.py.log").read_text().split()) == {"5.0"}


def test_runs_of_a_release_that_ignored_a_setting_get_no_verdict(lab, play_out, monkeypatch):
    options = {"replay_buffer_class": "HerReplayBuffer", "buffer_size": 99}
    options |= {"replay_buffer_kwargs": {"copy_info_dict": True}}
    write(lab, SAC, {"options": options}, environment=own(lab, "Reach"), seeds=[1], budget=8)
    lab.edit(baselines=["random"], snapshots=1)
    monkeypatch.setattr(rltrials, "__version__", "0.2.0")
    grid = play_out(lab.study()).grid
    monkeypatch.setattr(rltrials, "__version__", "9.0.0")
    assert "ignored `copy_info_dict`. Delete the runs of a" in withheld(grid)["a against random"]
    shutil.rmtree(grid.paths.folder / "runs/a")
    assert withheld(play_out(lab.study()).grid) == {}


def test_sampled_actions_need_a_policy_that_draws_them(lab):
    plan = {"environment": PENDULUM, "evaluation": {"actions": "sampled"}}
    write(lab, SAC, {"algorithm": "td3"}, {"algorithm": "DDPG"}, **plan)
    with pytest.raises(UserError, match=r"evaluation\.actions has no effect in a, b"):
        check_components(lab.study())
    write(lab, SAC, {"algorithm": "td3"}, {}, **plan)
    check_components(study := lab.study())
    assert evaluation(study, ["main"]).endswith("No actions could be sampled for a.")


@pytest.mark.parametrize("learner", [PPO, SAC])
def test_no_fractions_are_sent_to_a_box_of_whole_numbers(lab, learner):
    write(lab, learner, {}, environment=own(lab, "Costly", options={"whole": True}))
    with pytest.raises(UserError, match="Box of floats"):
        check_components(lab.study())


def test_a_wrapper_that_the_plan_names_twice_must_agree(lab):
    wrapped = PENDULUM | {"wrappers": [{"id": "DelayObservation", "options": {"delay": 1}}]}
    write(lab, SAC, {"env_wrapper": [{"DelayObservation": {"delay": 2}}]}, environment=wrapped)
    with pytest.raises(UserError, match="both name DelayObservation"):
        lab.grid()


def test_a_number_of_each_step_is_asked_about_and_then_scored_as_said(lab, play_out):
    plain = dict.fromkeys(["total", "safe", "final", "is_success"])
    environment = own(lab, "Costly", metrics=plain | {"cost": None})
    write(lab, PPO, {}, environment=environment, seeds=[1], budget=32, snapshots=1)
    unsaid = lab.grid()
    with pytest.raises(UserError, match="every step gives a value of cost, and"):
        check_components(lab.study())
    last = lab.grid(environment={"metrics": {"cost": {"per_episode": "last"}}})
    assert (last.runs.keys(), last.evaluation_key) == (unsaid.runs.keys(), unsaid.evaluation_key)
    for rule, value in {"last": 1, "sum": 4, "mean": 0.8, "max": 2}.items():
        lab.edit(environment={"metrics": {"cost": {"per_episode": rule}}})
        check_components(lab.study())
        lab.grid().remember()
        (run,) = play_out(lab.study()).grid.runs.values()
        text = lab.grid().evaluation_file(run).read_text()
        assert f'"cost":{float(value)}' in "".join(text.split())
    assert len(glob(run.paths.folder.with_name("*"))) == 1


def test_a_running_total_is_known_though_one_task_costs_nothing(lab):
    tasks = {"free": {"options": {"price": 0}}, "dear": {}}
    write(lab, PPO, {}, environment=own(lab, "Costly", metrics={"total": None}, tasks=tasks))
    check_components(lab.study())


def test_a_mishap_that_passes_is_asked_about(lab):
    metrics = {key: {"lower_is_better": True} for key in ("hit", "broken")}
    write(lab, PPO, {}, environment=own(lab, "Costly", metrics=metrics))
    with pytest.raises(UserError, match="every step gives a value of hit, and"):
        check_components(lab.study())


def test_a_script_has_no_steps_to_sum(lab):
    metrics = {"cost": {"per_episode": "sum"}}
    write(lab, SCRIPT, {}, environment={"kind": "external", "metrics": metrics})
    with pytest.raises(UserError, match="Take `per_episode` out"):
        lab.grid()


def test_no_run_is_added_to_those_that_read_other_data(lab):
    lab.write_dial({"a": {}}, seeds=[1])
    code, data = lab.folder / "dial.py", lab.folder / "gain.txt"
    reads = "float(Path(__file__).with_name('gain.txt').read_text())"
    code.write_text(code.read_text().replace("self.gain = gain", f"self.gain = {reads}"))
    data.write_text("1")
    for job in (train, evaluate):
        job(lab.study(), next(iter(lab.grid().runs)), 1, 0)

    def trained():
        return [run.paths.trained.exists() for run in lab.grid(seeds=[1, 2]).runs.values()]

    assert trained() == [True, False]
    data.write_text("2")
    assert trained() == [False, False]


@pytest.mark.parametrize(
    ("plan", "fault"),
    [
        ({"factors": {f"f{n}": {"x": {}, "y": {}} for n in range(40)}}, "2,199,023,255,552 arms"),
        ({"seeds": list(range(1000)), "suite": [f"T{n}" for n in range(11)]}, "11,000 seeds times"),
        ({"tuning": {"trials": 1000, "seeds_per_trial": 100, "budget": 32}}, "100,000 runs"),
    ],
)
def test_limits_are_checked_before_anything_is_expanded(lab, plan, fault):
    with pytest.raises(UserError, match=fault):
        lab.grid(**plan)


@pytest.mark.parametrize(("parallel", "drawn"), [(1, 10), (4, 12)])
def test_the_methods_say_how_many_trials_were_random(lab, parallel, drawn):
    space = {"mean": {"low": 0, "high": 1}}
    tuning = {"trials": 14, "budget": 2, "parallel": parallel, "space": space}
    lab.write_dial({"a": {}}, tuning=tuning)
    assert f"{drawn} drawn at random and then {14 - drawn} proposed" in tuning_sentence(lab.study())
    assert "all drawn at random" in tuning_sentence(lab.study(tuning={"trials": drawn}))
    search = lab.grid().searches["a"]

    def proposal(number, sign):
        earlier = [
            TrialRecord.model_construct(values={"mean": n / 14}, score=sign * n)
            for n in search.known_to(number)
        ]
        return propose(search, number, earlier)

    assert proposal(drawn - 1, 1) == proposal(drawn - 1, -1)
    assert proposal(drawn, 1) != proposal(drawn, -1)
