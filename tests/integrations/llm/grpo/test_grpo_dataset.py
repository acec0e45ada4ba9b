"""GRPO on a data set, from the plan to the model cards, and a control on a task of one's own."""

import json
import shutil

import pytest

import rltrials
from rltrials.analysis.evaluations import final_entries
from rltrials.analysis.idle_training import idle_training
from rltrials.integrations.llm.sampling import Sampler
from rltrials.jobs import replay, summaries
from rltrials.jobs.evaluator import Evaluator
from rltrials.storage.attempts import read_attempts
from rltrials.storage.curves import read_curve
from rltrials.storage.paths import training_answers
from rltrials.workflow.preflight import advice, check_components

REWARDS = """
def digits(completions, **kwargs):
    return [sum(map(str.isdigit, chat[0]["content"])) for chat in completions]

def rank(completions, **kwargs):
    return list(range(len(completions)))

def clock(completions, trainer_state, **kwargs):
    return [trainer_state.global_step] * len(completions)

def share(completions, trainer_state, **kwargs):
    return [trainer_state.global_step / trainer_state.max_steps] * len(completions)
"""
OWN_TASK = """
from rltrials import Prompt, TextEnv, TextEnvironment

class Ask(TextEnv):
    def __init__(self, coin):
        self.coin, self.prompt = coin, Prompt("Say something.")
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.prompt, {}
    def step(self, answer):
        draw = self.np_random.random() < 0.5
        return self.prompt, float(draw if self.coin else len(answer.text)), True, False, {}

class Task(TextEnvironment):
    coin: bool = False
    def make(self, site, task=None):
        return Ask(self.coin)
"""


def test_the_dry_run_tells_of_a_random_reward_that_would_train_nothing(lab):
    (lab.folder / "own.py").write_text(OWN_TASK)
    coin = {"environment": {"coin": True}}
    lab.write_one_run(
        environment={"kind": "own:Task"},
        learner={"kind": "grpo", "model": "some/model"},
        arms={"real": {}, "shared": coin, "apart": coin | {"learner": {"independent_draws": True}}},
    )
    (note,) = (line for line in advice(lab.study()) if "independent_draws" in line)
    assert note.startswith("Note: in shared, the reward is drawn at random")


def write_plan(lab, model_folder):
    for name, numbers in (("train", range(6)), ("test", range(10, 13))):
        rows = ({"prompt": [{"role": "user", "content": f"Say {n}"}]} for n in numbers)
        (lab.folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (lab.folder / "mine.py").write_text(REWARDS)
    files = {"train": "train.jsonl", "test": "test.jsonl"}
    learner = {"model": str(model_folder()), "max_new_tokens": 4, "learning_rate": 0.01}
    lab.write(
        environment={"kind": "dataset", "rewards": "mine:digits", **files},
        learner={"kind": "grpo", "groups": 2, **learner},
        arms={"real": {}, "control": {"environment": {"training_rewards": "random"}}},
        baselines=["base"],
        seeds=[1],
        budget=24,
        snapshots=1,
        evaluation={"samples": 8, "pass_at": 8},
        metric="digits_sampled",
        hypotheses=[],
    )


def test_an_interrupted_evaluation_repeats_at_most_one_batch(
    lab, model_folder, finish, monkeypatch
):
    write_plan(lab, model_folder)
    rows = ({"prompt": [{"role": "user", "content": f"Say {n}"}]} for n in range(10, 50))
    (lab.folder / "test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    lab.plan |= {"arms": {"real": {}}, "evaluation": {}, "metric": "digits", "baselines": []}
    lab.edit(budget=2, learner={"evaluation_batch": 4})
    study, sizes, write = finish(lab), [], Sampler.write
    whole = rltrials.load(lab.results).answers
    assert whole.tokens.max() == 4 and whole.truncated.any() and whole.answer.nunique() > 1
    assert not whole.truncated[whole.tokens < 4].any()
    assert {"training_reward_digits", "truncated_answers"} <= study.grid.figures().keys()

    def interrupted(self, completions):
        sizes.append(len(completions))
        if len(sizes) == 4:
            raise KeyboardInterrupt
        return write(self, completions)

    (run,) = study.grid.runs.values()
    study.grid.evaluation_file(run).unlink()
    shutil.rmtree(run.paths.folder / "completions")
    monkeypatch.setattr(Sampler, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        finish(lab)
    finish(lab)
    assert sum(sizes) == 40 + 4 and rltrials.load(lab.results).answers.equals(whole)


@pytest.fixture
def rewarded_by(lab, model_folder, play_out):
    """Trains and evaluates one run, and gives the study and the run."""

    def play(reward, budget=4, **learner):
        write_plan(lab, model_folder)
        lab.write_one_run(**{key: lab.plan[key] for key in ("environment", "learner")})
        environment = {"rewards": f"mine:{reward}"}
        lab.edit(environment=environment, learner=learner, budget=budget, snapshots=4)
        study = play_out(lab.study())
        return study, *study.grid.runs.values()

    return play


def test_a_reward_compares_the_answers_of_a_group(rewarded_by):
    study, run = rewarded_by("rank", group_size=4)
    assert {(row["reward"], row["flat_groups"]) for row in read_curve(run.paths.curve)} == {
        (1.5, 0)
    }
    assert not list(idle_training(study.grid.runs.values()))


def test_a_reward_reads_the_optimisers_step(rewarded_by):
    study, run = rewarded_by("clock", iterations=3)
    assert [row["reward"] for row in read_curve(run.paths.curve)] == [0, 3]
    check_components(study)


def test_a_run_whose_reward_read_the_budget_is_not_continued(rewarded_by):
    rewarded_by("share")
    run = rewarded_by("share", budget=8)[1]
    assert [row["reward"] for row in read_curve(run.paths.curve)] == [0, 0.25, 0.5, 0.75]


def test_answers_that_are_cut_off_and_give_no_gradient_are_told(rewarded_by):
    study, _ = rewarded_by("clock")
    summaries.scores(study)
    summaries.stats(study)
    (warning,) = (it for it in study.stats().warnings if "no gradient" in it)
    assert "slow (100% of groups" in warning and "max_new_tokens" in warning


def test_evaluation_answers_as_many_prompts_at_once_as_the_plan_says(lab, rewarded_by, monkeypatch):
    _, run = rewarded_by("digits", budget=2, evaluation_batch=40)
    (lab.folder / "test.jsonl").write_text("".join(f'{{"prompt": "{n}"}}\n' for n in range(50)))
    lab.edit(environment={"rewards": "mine:rank"}, evaluation={"episodes": "all"})
    sizes, write, study = [], Sampler.write, lab.study()
    monkeypatch.setattr(Sampler, "write", lambda own, it: (sizes.append(len(it)), write(own, it)))
    (new,) = study.grid.runs.values()
    Evaluator(new, study.plan.evaluation, study.site()).evaluate(2, run.snapshot(2))
    assert sizes == [40, 10]


@pytest.mark.slow
def test_a_doubled_budget_goes_on_to_the_adapter_of_a_fresh_run(lab, model_folder, play_out):
    write_plan(lab, model_folder)
    lab.write_one_run(**{key: lab.plan[key] for key in ("environment", "learner")}, snapshots=2)
    lab.edit(evaluation={"episodes": 2})

    def adapter(**config):
        (run,) = play_out(lab.study(**config)).grid.runs.values()
        assert training_answers(run.paths.work, 2).exists()
        return (run.snapshot(run.arm.steps) / "adapter_model.safetensors").read_bytes()

    assert adapter(budget=4) != adapter(budget=8) == adapter(budget=8, results=lab.folder / "fresh")
    assert [a.steps for a in read_attempts(lab.grid().paths) if a.job == "train"] == [4, 4]


@pytest.mark.slow
def test_a_study_of_a_data_set_and_its_random_control(lab, model_folder, play_out):
    write_plan(lab, model_folder)
    study = play_out(lab.study())
    scores = {arm: entry.scores["digits_sampled"] for arm, (entry,) in final_entries(study).items()}
    assert scores["real"] > 1 + max(scores["control"], scores["base"])
    assert all(row["gradient_norm"] > 0 for row in read_curve(lab.run_paths("control").curve))

    for run in study.grid.replayed():
        replay.replay(study, run.name, 1, 0)
    summaries.scores(study)
    summaries.stats(study)
    summaries.cards(study)
    assert {entry.verdict for entry in study.stats().comparisons} == {"too_few_seeds"}
    (card,) = study.summaries.cards.glob("real/*.md")
    assert "each of the 3 questions" in card.read_text()
