from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from rltrials.api.learner import BatchMember
from rltrials.errors import UserError
from rltrials.jobs.evaluator import Evaluator
from rltrials.workflow.preflight import advice


@pytest.fixture
def folder(example):
    return example("gymnasium")


def make(folder, task=None, **environment):
    study = folder.checked(environment=environment)
    return study.grid.environment.make(study.site(), task)


def test_the_starter_is_short_and_draws_no_warning(example):
    for name in ("gymnasium", "text"):
        assert not [line for line in advice(example(name).checked()) if "Warning" in line]


@pytest.mark.slow
def test_continuous_actions_are_learnt_with_a_worker_and_beat_random(folder, tmp_path):
    study = folder.study(budget=6144, seeds=[1], evaluation={"episodes": 5})
    runs = {run.arm.name: run for run in study.grid.runs.values()}
    far, site = runs["far"], replace(study.site(), threads=2)
    member = BatchMember(far.arm.learner, far.arm.environment, 1, far.arm.steps)
    with closing(far.arm.learner.batch_trainer([member], site)) as trainer:
        rows = [trainer.update([0])[0] for _ in range(far.arm.steps // far.arm.learner.stride)]
        trainer.runs[0].snapshot(tmp_path)
    assert {"docked", "action_std"} <= rows[-1].keys()
    trained = Evaluator(far, study.plan.evaluation, study.site()).evaluate(far.arm.steps, tmp_path)
    random = Evaluator(runs["random"], study.plan.evaluation, study.site()).evaluate(0, None)
    assert [entry.task for entry in trained] == ["calm", "gusty"]
    for ours, theirs in zip(trained, random, strict=True):
        assert ours.scores["return"] > theirs.scores["return"] + 1


def test_training_draws_its_task_from_the_episodes_seed(folder):
    def gusts(env):
        return [env.reset(seed=seed) and env.env.current.unwrapped.gusts for seed in range(40)]

    drawn = gusts(make(folder))
    assert 10 < drawn.count(0.3) < 30 and set(drawn) == {0, 0.3}
    folder.lab.plan["environment"]["tasks"] = {"gusty": {"options": {"gusts": 0.3}}, "calm": None}
    folder.lab.edit()
    assert gusts(make(folder)) == drawn
    assert make(folder, train_on="calm").unwrapped.gusts == 0
    assert make(folder, "gusty", train_on="calm").unwrapped.gusts == 0.3


def test_a_mixture_resumes_within_an_episode(folder):
    first = make(folder, wrappers=[{"id": "FrameStackObservation", "options": {"stack_size": 3}}])
    study = folder.lab.grid()
    second = study.environment.make(None)
    first.reset(seed=3)
    first.step([1])
    second.load_state_dict(first.state_dict())
    ours, theirs = (np.array([env.step([0])[0] for _ in range(5)]) for env in (first, second))
    assert ours.shape == (5, 3, 2) and (ours == theirs).all()


def test_a_function_may_make_or_wrap_the_environment(folder):
    folder.write(
        "makers.py",
        "import gymnasium\n"
        "def pendulum(gusts=0): return gymnasium.make('Pendulum-v1', max_episode_steps=2)\n"
        "def pay(env, wage): return gymnasium.wrappers.TransformReward(env, lambda _: wage)",
    )
    wrappers = [{"id": "makers:pay", "options": {"wage": 7}}]
    env = make(folder, id="makers:pendulum", max_episode_steps=None, metrics=[], wrappers=wrappers)
    env.reset(seed=0)
    assert [env.step([0])[1:4] for _ in range(2)] == [(7, False, False), (7, False, True)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"id": "dokking:Docking"}, "Put dokking.py beside the plan"),
        ({"id": "docking.py:Docking"}, "not the name of a module"),
        ({"id": "docking:docking"}, "has no 'docking'. Did you mean 'Docking'"),
        ({"id": "docking:np"}, "neither a class nor a function"),
        ({"max_episode_steps": None}, "no step limit"),
        ({"options": {"gust": 1}}, r"docking.py, line 8\) refuses environment.options.*'gust'"),
        ({"wrappers": ["ClipActon"]}, "Did you mean 'ClipAction'"),
        ({"wrappers": ["FrameStackObservation"]}, "missing .* 'stack_size'"),
        ({"wrappers": ["NormalizeObservation"]}, "normalize_observations: true"),
        ({"metrics": ["landed"]}, "has no 'landed'.*It has: docked"),
        ({"metrics": ["seed"]}, "name of a column"),
        ({"train_on": ["gusti"]}, "Did you mean 'gusty'"),
        ({"tasks": {"x": {"id": "Pendulum-v1"}}, "metrics": []}, "same observation_space"),
    ],
)
def test_a_fault_in_the_plan_is_named(folder, given, message):
    with pytest.raises(UserError, match=message):
        make(folder, **given)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reward = -0.1", "reward = = -0.1", "line {line}: SyntaxError"),
        ("import numpy as np", "import nampy as np", "line {line}: ModuleNotFoundError"),
        ("-0.1 * abs", "1 / 0 * abs", "line {line}: ZeroDivisionError"),
        ("-0.1 * abs", "np.nan * abs", r"line 21\) must give a finite number"),
        ("False, False, {", "False, {", r"line 21\) must return \(observation, reward, term"),
        ("self.observe(), {}", "self.observe()", r"line 16\) must return \(observation, info"),
        ("(2,))", "(3,))", r"line 16\) gave array.*unlike its Box"),
        ("self.action_space", "self.actions", r"line 8\) must set `action_space`"),
        ("self.np_random.uniform", "np.random.uniform", r"line 16\) gave two different episodes"),
        ("(gymnasium.Env)", "", r"line 8\) must give a gymnasium.Env"),
    ],
)
def test_a_fault_in_the_file_is_told_with_its_line(folder, old, new, message):
    line = folder.replace("docking.py", old, new)
    with pytest.raises(UserError, match="docking.py, " + message.format(line=line)):
        folder.checked()


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
@pytest.mark.parametrize("id", ["many:vector", "many:Parallel", "many:Agents-v0", "many:Batch-v0"])
def test_the_refusal_of_many_agents_or_copies_points_to_scripts(folder, id):
    folder.write(
        "many.py",
        "import gymnasium\n"
        "def vector(): return gymnasium.make_vec('CartPole-v1', 2)\n"
        "class Parallel: possible_agents = ['a', 'b']\n"
        "gymnasium.register('Agents-v0', Parallel)\n"
        "gymnasium.register('Batch-v0', vector_entry_point=vector)",
    )
    folder.lab.plan["environment"] = {"kind": "gymnasium", "id": id}
    folder.lab.edit()
    with pytest.raises(UserError, match=r"kind: command.*scripts\.md#other-kinds"):
        folder.checked()


def test_a_control_environment_may_be_a_kind_of_its_own(folder):
    folder.write(
        "port.py",
        "import gymnasium, rltrials\n"
        "from docking import Docking\n"
        "class Port(rltrials.Environment):\n"
        "    interface = 'control'\n"
        "    def make(self, site, task=None): return gymnasium.wrappers.TimeLimit(Docking(), 5)",
    )
    folder.lab.plan["environment"] = {"kind": "port:Port"}
    folder.lab.edit()
    with pytest.raises(UserError, match=r'must give `info\["metrics"\]`'):
        folder.checked()
    folder.replace("docking.py", '{"docked": docked}', '{"metrics": {}}')
    study = folder.checked()
    run = next(run for run in study.grid.runs.values() if run.arm.name == "random")
    (entry,) = Evaluator(run, study.plan.evaluation, study.site()).evaluate(0, None)
    assert (entry.task, entry.scores["length"]) == ("port:Port", 5)
