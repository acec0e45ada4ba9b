"""Two roles in one model, on DebugZero."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from rltrials.api.text import Answer, Prompt
from rltrials.errors import UserError
from rltrials.integrations.llm import loading
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.grpo import loss
from rltrials.jobs.evaluator import Evaluator
from rltrials.plan.arms import Arm
from rltrials.plan.model import Evaluation
from rltrials.storage.paths import RunPaths
from rltrials.study.runs import Run
from rltrials_studies.code import seccomp
from rltrials_studies.code.mutations import Edit, edits
from rltrials_studies.code.tasks import read_bundled
from rltrials_studies.debugzero.factory import DebugZero


@pytest.fixture(scope="module")
def debugzero(site, tmp_path_factory, needs):
    needs(seccomp.program(), "Linux on x86-64 or ARM64")
    path = tmp_path_factory.mktemp("functions") / "functions.jsonl"
    keys = ("code", "visible", "hidden")
    rows = ({key: task.to_json()[key] for key in keys} for task in read_bundled()[:3])
    path.write_text("\n".join(map(json.dumps, rows)))
    bank = DebugZero(functions=str(path)).bank
    site.folder(bank).mkdir()
    bank.build(site)
    return lambda **given: DebugZero(functions=str(path), **given)


@pytest.fixture
def sensible(monkeypatch):
    """Random weights write no code, so let the tokens that they sample stand for an edit."""

    def answer(completion):
        prompt = completion.question.prompt
        fitting = edits(prompt.code)
        return Answer(prompt.write(fitting[sum(completion.tokens) % len(fitting)]))

    monkeypatch.setattr(Completion, "answer", answer)


def weights(trainer):
    return torch.cat(
        [it.detach().flatten() for it in trainer.model.parameters() if it.requires_grad]
    )


def test_trials_are_written_at_once_and_never_trained_on(train):
    trial = Prompt("Solve.", choices=("a", "b"), role="solver", optional=True, repeats=3)
    prompts = [Prompt("Set.", choices=("a", "b"), role="proposer", paid_later=True), *[trial] * 3]

    def pay(answers):
        last = {"paid": {"proposer": 2.0}, "logged": {"tried": len(answers) - 1}}
        return (0.0, last) if len(answers) == 4 else 0.0

    trainer, env = train(pay, prompts, constrain=True, group_size=2)
    rows = [trainer.update() for _ in range(2)]
    assert [(row["proposer_reward"], row["tried"]) for row in rows] == [(2, 3), (2, 3)]
    assert not any("solver_reward" in row for row in rows)
    assert [turn for turn, _ in env.heard[:8]] == [0, 0, 1, 2, 3, 1, 2, 3]


def test_one_roles_pay_does_not_move_the_others_advantages(train, monkeypatch):
    seen, advantages = [], loss.advantages
    monkeypatch.setattr(loss, "advantages", lambda *a: seen.append(advantages(*a)) or seen[-1])
    trainer, _ = train(None, groups=2, constrain=True, scale_rewards="none")
    for index, (role, level) in enumerate([("proposer", 100), ("solver", 0)]):
        env = trainer._rollouts._envs[index]
        env.prompts = [Prompt(role, choices=("a", "b"), role=role)]
        env.pay = lambda answers, level=level: level + (answers[0] == "b")
        trainer._rollouts.prompts[index] = env.prompts[0]
    row = trainer.update()
    assert 100 <= row["proposer_reward"] <= 101 and row["solver_reward"] <= 1
    both = np.concatenate(seen)
    assert 0 < abs(both).max() < 1 and both.sum(axis=1) == pytest.approx([0, 0])


@pytest.mark.parametrize("constrain", [True, False])
@pytest.mark.parametrize("form", ["line", "function"])
def test_the_tokens_of_a_perfect_repair_are_read_as_one(debugzero, learner, site, form, constrain):
    _, chat = loading.load(learner(constrain=constrain, max_new_tokens=600), site)
    with debugzero(answer=form).make(site, "held_out") as exam:
        for seed in (1, 2, 4):
            prompt, _ = exam.reset(seed=seed)
            lines = zip(prompt.code.split("\n"), exam._task.code.split("\n"), strict=True)
            ((number, right),) = [(n, new) for n, (old, new) in enumerate(lines, 1) if old != new]
            text = prompt.write(Edit("", number, right)) + prompt.stop[0] + " and so on"
            completion = Completion(chat, chat.tokenize(prompt), None)
            for token in chat._encode(text.removeprefix(prompt.lead)):
                if not completion.done:
                    assert token in (completion.allowed or [token])
                    completion.write(token)
            assert completion.done
            assert exam.step(completion.answer())[4]["metrics"]["pass_rate"] == 1


def test_training_on_the_choice_alone_is_refused(debugzero, learner, site):
    trainer = learner(constrain=True, train_on="choice").trainer(debugzero(), site, 1, steps=4)
    with closing(trainer), pytest.raises(UserError, match="Take `train_on: choice` out"):
        trainer.update()


@pytest.mark.slow
def test_a_resumed_run_has_the_same_pool_curve_and_weights(debugzero, learner, site, sensible):
    settings = learner(groups=2, group_size=3, max_new_tokens=1)
    environment = debugzero(proposer_share=0.5, pool_share=0.9, trials=2)
    straight = settings.trainer(environment, site, seed=1, steps=16)
    for _ in range(3):
        straight.update()
    resumed = settings.trainer(environment, site, seed=1, steps=16)
    resumed.restore(straight.state())
    curves = [[trainer.update() for _ in range(5)] for trainer in (straight, resumed)]
    states = [trainer._rollouts.state_dict() for trainer in (straight, resumed)]
    assert curves[0] == curves[1] and states[0] == states[1]
    assert torch.equal(weights(straight), weights(resumed))
    assert any(row.get("from_pool") for row in curves[1])
    assert any("proposal_solve_rate" in row for row in curves[1])
    straight.close()
    resumed.close()


@pytest.mark.slow
def test_the_gpu_plan_trains_and_is_evaluated(debugzero, learner, site, sensible, tmp_path):
    """The plan's own settings, on a tiny Qwen2 with short answers."""
    plan = yaml.safe_load((Path(__file__).parents[4] / "studies/debugzero-gpu.yaml").read_text())
    given = {key: value for key, value in plan["learner"].items() if key not in ("kind", "model")}
    settings = learner("qwen2", **{**given, "max_new_tokens": 2})
    environment = debugzero(**plan["environment"], **plan["arms"]["self_play"]["environment"])
    trainer = settings.trainer(environment, site, seed=1, steps=6)
    before = weights(trainer)
    rows = [trainer.update() for _ in range(3)]
    assert {"solver_reward", "proposer_reward"} <= {key for row in rows for key in row}
    assert not torch.equal(weights(trainer), before)
    trainer.snapshot(tmp_path)
    trainer.close()
    run = Run(Arm("self_play", environment, settings, (6,)), 1, RunPaths(tmp_path))
    (entry,) = Evaluator(run, Evaluation(episodes=3), site).evaluate(6, tmp_path)
    assert entry.scores["syntax_errors"] == 0 and entry.scores["proposals_unchanged"] == 0
