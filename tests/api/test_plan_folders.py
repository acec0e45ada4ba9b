"""Plans from several folders in one process, each with its own files."""

import inspect
import json
import pickle
import shutil

import pytest

from rltrials.api.user_code import forget_modules
from rltrials.study.grid import Grid

TASK = """
import gymnasium
import rltrials

class Paid(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {{}}

    def step(self, action):
        import wage  # Only once it is played.

        return 0, wage.WAGE, False, False, {{"metrics": {{}}}}

class Own(rltrials.Environment):
    interface = "control"

    def make(self, site, task=None):
        return gymnasium.wrappers.TimeLimit(Paid(), {steps})

gymnasium.registry.pop("Paid-v0", None)
gymnasium.register("Paid-v0", "task:Paid", max_episode_steps={steps})
"""


@pytest.fixture(autouse=True)
def _leave_no_modules():
    yield
    forget_modules()


def paying(lab, number, environment):
    (lab.folder / "task.py").write_text(TASK.format(steps=number))
    (lab.folder / "wage.py").write_text(f"WAGE = {number}")
    lab.write_one_run(environment=environment, baselines=["random"])
    return lab.study()


@pytest.mark.parametrize(
    "environment", [{"kind": "task:Own"}, {"kind": "gymnasium", "id": "task:Paid-v0"}]
)
def test_each_plan_plays_the_modules_beside_it(new_lab, play_out, environment):
    studies = {number: paying(new_lab(), number, environment) for number in (2, 3)}
    hashes = [study.grid.environment.sources() for study in studies.values()]
    assert all(hashes[0][module] != hashes[1][module] for module in ("task", "wage"))
    for number, study in studies.items():
        grid = play_out(study).grid
        for run in grid.runs.values():
            played = json.loads(grid.evaluation_file(run).read_text())["evaluations"]
            assert {entry["scores"]["return"] for entry in played} == {number * number}


def test_each_plan_reads_the_data_and_rewards_beside_it(new_lab):
    environments = {}
    for number in (2, 3):
        lab = new_lab()
        (lab.folder / "rows.jsonl").write_text(f'{{"prompt": "Say {number}"}}\n{{"prompt": "Hi"}}')
        (lab.folder / "wage.py").write_text(f"def paid(**_): return [{number}]")
        (lab.folder / "train.py").touch()
        data = {"train": "rows.jsonl", "test": "rows.jsonl", "rewards": {"wage:paid": 1}}
        learner = {"kind": "command", "run": "python {plan}/train.py {seed}", "policy": "wage:paid"}
        lab.write_one_run(environment={"kind": "dataset", **data}, learner=learner)
        environments[number] = lab.grid().environment
    for number, environment in environments.items():
        assert environment.as_trained().table().rows[0].prompt.user == f"Say {number}"
        assert environment.reward_functions()[0].function() == [number]


def test_a_grid_takes_its_code_from_the_folder_that_it_is_given(new_lab):
    grid = paying(lab := new_lab(), 2, {"kind": "task:Own"}).grid
    shutil.copytree(lab.folder, copy := lab.folder.with_name("copy"))
    (lab.folder / "task.py").write_text("raise ValueError")
    frozen = Grid(grid.plan, copy)
    assert list(frozen.runs) == list(grid.runs)
    assert inspect.getfile(type(frozen.environment)) == str(copy / "task.py")


def test_a_pickled_component_belongs_to_the_plan_that_loads_it(new_lab):
    before = paying(first := new_lab(), 2, {"kind": "task:Own"}).grid
    pickled = pickle.dumps(before.environment)
    assert str(first.folder).encode() not in pickled
    shutil.move(first.folder, moved := first.folder.with_name("moved"))
    after = type(first)(moved)
    after.write_one_run(environment={"kind": "task:Own"}, baselines=["random"])
    assert list(after.grid().runs) == list(before.runs)
    assert pickle.loads(pickled).plan_folder == moved
