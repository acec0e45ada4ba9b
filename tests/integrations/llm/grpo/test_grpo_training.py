"""Whole updates: what is learnt, who is paid, and what survives a kill."""

import math
import signal
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import peft
import pytest
import torch
import transformers
import yaml

from rltrials.api.environment import BOUNDARY
from rltrials.api.settings.base import validate
from rltrials.api.text import Prompt
from rltrials.errors import UserError
from rltrials.integrations.llm import scoring
from rltrials.integrations.llm.grpo.factory import GRPO
from rltrials_studies.boardsim.factory import BoardSim

CHOICE = {"constrain": True, "train_on": "choice"}
PICK = Prompt("Pick.", choices=("a", "b", "c"))
BOARDSIM = BoardSim(kind="boardsim", prompt="brief")


def adapter(trainer):
    weights = trainer.model.parameters()
    return torch.cat([weight.detach().flatten() for weight in weights if weight.requires_grad])


def picks_b(answers):
    return float(answers[-1] == "b")


def varies(answers):
    return float(sum(answers[-1].encode()) % 5)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"loss": "grpo", "iterations": 2, "kl_coef": 0.01},
        {"loss": "dr_grpo", "scale_rewards": "none", "accumulation": 2},
        {"precision": "bf16"},
        {"precision": "fp16"},
        {"quantization": "nf4", "optimizer": "adamw_8bit"},
        {"architecture": "gpt2"},
        {"gradient_checkpointing": True},
    ],
    ids=str,
)
def test_it_learns_the_paid_choice(given, train, learner, site, tmp_path):
    settings = {**CHOICE, "group_size": 32, "learning_rate": 2e-3, **given}
    trainer, _ = train(picks_b, [PICK], **settings)
    rows = [trainer.update() for _ in range(10)]
    assert rows[0]["reward"] < 0.7 and rows[-1]["reward"] > 0.9
    assert all(math.isfinite(value) for row in rows for value in row.values())
    trainer.snapshot(tmp_path)
    (answer,) = learner(**settings).policy(None, site, tmp_path, True, True).act([0], [PICK])
    assert answer.text == "b" and answer.entropy < 0.4


def test_four_bit_weights_and_eight_bit_moments_are_real(train, monkeypatch):
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: True)
    trainer, _ = train(varies, quantization="nf4", optimizer="adamw_8bit")
    trainer.update()
    layer = trainer.model.get_decoder().layers[0].mlp.up_proj
    assert layer.base_layer.weight.quant_state.quant_type == "nf4"
    assert not getattr(layer.base_layer.weight.quant_state, "packing_format_for_cpu", False)
    assert (
        trainer._optimizer._adamw.state[layer.lora_B.default.weight]["state1"].dtype == torch.uint8
    )


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"gradient_checkpointing": True}, "gradient_checkpointing"),
        ({"architecture": "gpt2"}, "architecture gpt2"),
        ({"architecture": "mistral", "sliding_window": 8}, "sliding-window"),
    ],
)
def test_the_plain_pass_is_announced_once(given, reason, train, caplog):
    trainer, _ = train(varies, **given)
    trainer.update(), trainer.update()
    (message,) = (text for text in caplog.messages if "padded pass" in text)
    assert reason in message


def gradient_of_one_update(trainer, monkeypatch):
    found, adamw = [], trainer._optimizer._adamw
    weights = adamw.param_groups[0]["params"]
    monkeypatch.setattr(adamw, "step", lambda: found.extend(w.grad.flatten() for w in weights))
    return trainer.update(), torch.cat(found)


@pytest.mark.parametrize(
    "given", [{"groups": 1, "accumulation": 2}, {"groups": 2, "gradient_checkpointing": True}]
)
def test_ways_to_save_memory_change_no_gradient(given, train, monkeypatch):
    # Seeds of episodes and draws of tokens share a stream: this task draws no seed in between.
    def gradient(**settings):
        trainer, _ = train(picks_b, [PICK] * 9, **CHOICE, **settings)
        trainer._generator.bit_generator.state = start
        return gradient_of_one_update(trainer, monkeypatch)[1]

    start = train(picks_b)[0]._generator.bit_generator.state
    expected = gradient(groups=2)
    assert expected.norm() > 0
    torch.testing.assert_close(gradient(**given), expected, atol=1e-6, rtol=1e-3)


def test_the_gradient_is_clipped_and_the_rate_decays(train, monkeypatch):
    trainer, _ = train(varies, max_grad_norm=1e-3, schedule="linear", steps=4, groups=2)
    row, gradient = gradient_of_one_update(trainer, monkeypatch)
    assert row["gradient_norm"] > 0.01 and gradient.norm() == pytest.approx(1e-3, rel=1e-3)
    assert (row["learning_rate"], trainer.update()["learning_rate"]) == (1e-2, 5e-3)


def test_flat_groups_are_skipped_counted_and_warned_about_once(train, caplog):
    trainer, _ = train(lambda _: 1.0, [PICK], groups=10, weight_decay=0.1, **CHOICE)
    before = adapter(trainer)
    for row in [trainer.update() for _ in range(3)]:
        assert (row["flat_groups"], row["loss"], row["gradient_norm"]) == (1, 0, 0)
    assert torch.equal(adapter(trainer), before)
    assert sum("20 of 20 groups" in text for text in caplog.messages) == len(caplog.messages) == 1


@pytest.mark.parametrize("regulariser", ["entropy_coef", "kl_coef"])
@pytest.mark.slow
def test_a_regulariser_keeps_the_choice_open(regulariser, train):
    def share_of_b(**given):
        trainer, _ = train(picks_b, [PICK], group_size=64, learning_rate=5e-4, **CHOICE, **given)
        return fmean([trainer.update()["reward"] for _ in range(25)][-5:])

    assert share_of_b(**{regulariser: 5}) < 0.8 < share_of_b()


@pytest.mark.parametrize(("rounds", "turns"), [("all", [0, 1, 2, 0]), ("first", [0, 0, 0, 0])])
def test_groups_branch_from_one_state_in_the_rounds_asked_for(rounds, turns, train):
    trainer, env = train(picks_b, [PICK] * 3, group_size=4, rounds=rounds, **CHOICE)
    for _ in range(4):
        trainer.update()
    assert [turn for turn, _ in env.heard] == [turn for turn in turns for _ in range(4)]
    assert len(set(env.seeds)) == len(env.seeds) > 1 and max(env.seeds) < BOUNDARY


@pytest.mark.parametrize(("credit", "learnt"), [("immediate", "a"), ("return_to_go", "b")])
def test_return_to_go_sees_past_a_lure(credit, learnt, train):
    def pay(answers):
        return float(answers[0] == "a") if len(answers) == 1 else 5.0 * (answers[0] == "b")

    settings = {"rounds": "first", "group_size": 16, "learning_rate": 2e-3, **CHOICE}
    trainer, env = train(pay, [PICK, Prompt("More.", choices=("x",))], credit=credit, **settings)
    for _ in range(12):
        trainer.update()
    assert [answer.text for turn, answer in env.heard if turn == 0][-16:].count(learnt) >= 14


def test_a_role_that_is_paid_later_gets_its_own_pay_only(train):
    prompts = [
        Prompt("Set a task.", choices=("a", "b"), role="proposer", paid_later=True),
        Prompt("Solve it.", choices=("a", "b"), role="solver"),
    ]

    def pay(answers):
        return 1.0 if len(answers) == 1 else (100.0, {"paid": {"proposer": 10.0}})

    trainer, _ = train(pay, prompts, **CHOICE)
    assert [trainer.update()["reward"] for _ in range(2)] == [11, 100]


def test_the_gpu_plan_trains_its_pitch_tokens(learner, site, monkeypatch):
    """The plan's own learner, on a tiny Qwen3. Random weights need the choice to be constrained."""
    plan = yaml.safe_load((Path(__file__).parents[4] / "studies/boardsim-gpu.yaml").read_text())
    given = {key: value for key, value in plan["learner"].items() if key not in ("kind", "model")}
    settings = learner("qwen3", **{**given, "constrain": True, "groups": 2, "max_new_tokens": 8})
    pitch_gradients, score = [], scoring.score

    def watched(forward, completions, *settings):
        scores = score(forward, completions, *settings)
        if not torch.is_grad_enabled():
            return scores
        free = torch.tensor([not it.masks[place] for it in completions for place in it.decided])
        scores.log_probabilities.register_hook(lambda it: pitch_gradients.extend(it[free]))
        return scores

    monkeypatch.setattr("rltrials.integrations.llm.grpo.trainer.score", watched)
    trainer = settings.trainer(BoardSim(kind="boardsim"), site, seed=1, steps=2)
    before = adapter(trainer)
    trainer.update()
    assert len(pitch_gradients) >= 16 and all(pitch_gradients)
    assert not torch.equal(adapter(trainer), before)


KILLED_RUN = """
import os, signal, sys
from pathlib import Path
from rltrials_studies.boardsim.factory import BoardSim
from rltrials.integrations.llm.grpo.factory import GRPO
from rltrials.api.component import Site

inputs, folder, *runs = sys.argv[1:]
for index, settings in enumerate(map(GRPO.model_validate_json, runs)):
    trainer = settings.trainer(BoardSim(kind="boardsim", prompt="brief"), Site(Path(inputs)), 3, 12)
    trainer.update(), trainer.update()
    Path(folder, str(index)).write_bytes(trainer.state())
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.slow
def test_a_killed_run_resumes_exactly(learner, site, tmp_path):
    common = {"constrain": True, "groups": 2, "schedule": "linear", "max_new_tokens": 2}
    runs = [
        learner(**common, entropy_coef=0.1),
        learner(**common, quantization="nf4", optimizer="adamw_8bit", precision="fp16"),
    ]
    arguments = [site.inputs, tmp_path, *(settings.model_dump_json() for settings in runs)]
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, *arguments])
    assert killed.returncode == -signal.SIGKILL
    for index, settings in enumerate(runs):
        unbroken, resumed = (settings.trainer(BOARDSIM, site, seed=3, steps=12) for _ in range(2))
        rows = [unbroken.update() for _ in range(6)]
        resumed.restore((tmp_path / str(index)).read_bytes())
        resumed.snapshot(tmp_path / f"snapshot-{index}")  # This must not disturb it either.
        assert [resumed.update() for _ in range(4)] == rows[2:]
        assert torch.equal(adapter(resumed), adapter(unbroken))


def test_a_snapshot_loads_with_plain_peft(train, learner, tmp_path):
    trainer, _ = train(varies)
    trainer.update()
    trainer.snapshot(tmp_path)
    tokens = torch.tensor([[5, 6, 7]])
    loaded = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path)
    base = transformers.AutoModelForCausalLM.from_pretrained(learner().model)
    assert loaded.active_peft_config.base_model_name_or_path == learner().model
    torch.testing.assert_close(loaded(tokens).logits, trainer.model(tokens).logits)
    assert not torch.allclose(loaded(tokens).logits, base(tokens).logits, atol=1e-3)


def test_running_out_of_memory_names_the_settings(train, monkeypatch):
    trainer, _ = train(varies)
    monkeypatch.setattr(
        f"{type(trainer).__module__}.score", lambda *_: torch.empty(2**60, dtype=torch.uint8)
    )
    with pytest.raises(UserError, match=r"out of memory.*group_size \(8\)"):
        trainer.update()
    monkeypatch.setattr(
        f"{type(trainer).__module__}.score", lambda *_: torch.ones(2) @ torch.ones(3)
    )
    with pytest.raises(RuntimeError):
        trainer.update()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"train_on": "choice"}, "needs `constrain: true`"),
        ({"group_size": 1}, "group_size"),
        ({"top_p": 0}, "top_p"),
        ({"top_p": 1.5}, "top_p"),
        ({"model": ""}, "model"),
    ],
)
def test_bad_settings_are_refused(given, message):
    with pytest.raises(UserError, match=message):
        validate(GRPO, {"kind": "grpo", "model": "some/model", **given})


def test_the_evaluation_batch_retrains_nothing(learner):
    assert learner(evaluation_batch=2).identity() == learner().identity()
    assert learner(groups=2).identity() != learner().identity()
