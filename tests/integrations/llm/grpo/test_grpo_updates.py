"""Minibatches, the training curve, random rewards, LoRA targets and staying offline."""

import math
import subprocess
import sys

import pytest
import torch
import transformers

from rltrials.api.text import Prompt, TextEnv
from rltrials.errors import UserError
from rltrials.integrations.llm import loading
from rltrials.integrations.llm.grpo import loss, optimizer
from rltrials.integrations.llm.grpo.trainer import GRPOTrainer


def varies(answers):
    return float(sum(answers[-1].encode()) % 5)


def trained(train, updates=1, **settings):
    trainer, _ = train(varies, **settings)
    rows = [trainer.update() for _ in range(updates)]
    weights = [it.detach().flatten() for it in trainer.model.parameters() if it.requires_grad]
    return torch.cat(weights), rows[-1]


@pytest.mark.parametrize(("minibatches", "clips"), [(1, False), (4, True)])
def test_clipping_acts_once_there_are_minibatches(minibatches, clips, train, learner):
    tight, row = trained(train, minibatches=minibatches, accumulation=2)
    loose, _ = trained(train, minibatches=minibatches, accumulation=2, clip_high=0.28)
    assert (row["clip_fraction"] > 0) == clips != torch.equal(tight, loose)
    settings = learner(minibatches=minibatches, clip_high=0.28, independent_draws=True)
    assert ("clip_high" in settings.unused_settings()) != clips


def test_each_answer_is_in_one_minibatch_and_its_ratio_is_to_the_sampling_policy(
    train, monkeypatch
):
    seen, summed_loss = [], loss.summed_loss
    monkeypatch.setattr(loss, "summed_loss", lambda *a: seen.append(a[1]) or summed_loss(*a))
    trainer, _ = train(varies, minibatches=3, iterations=2)
    trainer.update()
    written = [branch.turns[0].completion for branch in trainer._last_group]
    sampled = [value for completion in written for value in completion.log_probabilities]
    assert len(seen) == 6 and torch.cat(seen).tolist() == pytest.approx(sampled * 2, abs=1e-4)


def test_a_group_can_be_split_to_save_memory(train, learner):
    whole, split = (trained(train, kl_coef=0.1, gradient_batch=size)[1] for size in (None, 3))
    assert split == pytest.approx(whole, rel=1e-4, abs=1e-6)
    assert learner(gradient_batch=3).identity() == learner().identity()


def test_the_curve_shows_entropy_truncation_and_divergence(train):
    trainer, _ = train(varies, max_new_tokens=2)
    rows = [trainer.update() for _ in range(11)]
    assert 4 < rows[0]["entropy"] < math.log(258) and rows[0]["truncated"] > 0.7
    assert [index for index, row in enumerate(rows) if "kl" in row] == [0, 10]
    assert abs(rows[0]["kl"]) < 1e-6 and rows[10]["kl"] > 0.01
    trainer, _ = train(varies, [Prompt("Pick.", choices=("a", "b"))], constrain=True, kl_coef=1)
    row = [trainer.update() for _ in range(2)][-1]
    assert row["truncated"] == 0 and row["entropy"] <= math.log(2) and "kl" in row


class Coin(TextEnv):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prompt = Prompt("Say something.")
        return self.prompt, {}

    def step(self, answer):
        return self.prompt, self.np_random.random(), True, False, {}


@pytest.mark.parametrize("independent", [False, True])
def test_a_random_reward_trains_on_noise_with_independent_draws(independent, learner, site, caplog):
    trainer = GRPOTrainer(learner(independent_draws=independent), Coin(), site, seed=1, steps=1)
    assert (trainer.update()["gradient_norm"] > 0) == independent
    assert ("independent_draws" in caplog.text) != independent


def test_checkpointing_does_not_turn_attention_dropout_on(train, model_folder):
    folder = str(model_folder(attention_dropout=0.5))
    plain, saving = (
        trained(train, model=folder, gradient_checkpointing=it)[1] for it in (False, True)
    )
    assert saving["gradient_norm"] == pytest.approx(plain["gradient_norm"], rel=1e-4)


def test_lora_targets_choose_the_layers(train):
    trainer, _ = train(varies, lora_targets=["q_proj", "mlp.up_proj"])
    names = [name for name, it in trainer.model.named_parameters() if it.requires_grad]
    assert {name.split(".")[-4] for name in names} == {"q_proj", "up_proj"}
    for wrong in ("v_prog", "lm_head"):
        with pytest.raises(UserError, match=f"{wrong}.*some of q_proj, k_proj"):
            train(varies, lora_targets=["q_proj", wrong])


def test_a_model_that_refuses_the_default_targets_trains_on_named_ones(train, model_folder):
    mamba = {"mamba_d_ssm": 32, "mamba_n_heads": 2, "mamba_d_state": 4, "mamba_chunk_size": 8}
    folder = str(model_folder("falcon_h1", lm_head_multiplier=0.5, **mamba))
    with pytest.raises(UserError, match=r"Set learner\.lora_targets to some of .*q_proj"):
        train(varies, model=folder)
    _, row = trained(train, model=folder, lora_targets=["q_proj", "v_proj"])
    assert row["gradient_norm"] > 0 and abs(row["kl"]) < 1e-6


def test_8_bit_adamw_steps_alike_on_a_copy(train, monkeypatch):
    expected, _ = trained(train, 2, optimizer="adamw_8bit")
    monkeypatch.setattr(optimizer, "NO_8_BIT_KERNEL", ("cpu",))
    assert torch.equal(trained(train, 2, optimizer="adamw_8bit")[0], expected)


def test_a_model_is_loaded_without_the_hubs_kernels(learner, site, monkeypatch):
    asked = []
    monkeypatch.setattr(
        transformers.PreTrainedModel, "set_use_kernels", lambda _, use, *__: asked.append(use)
    )
    loading.load(learner(), site)
    assert asked == [False]


IMPORT = """
import sys, types
from rltrials.integrations.llm.loading import import_bitsandbytes
assert "bitsandbytes" not in sys.modules
sys.modules["kernels"] = kernels = types.SimpleNamespace(get_kernel=lambda *_, **__: print("asked"))
import_bitsandbytes()
assert "bitsandbytes.backends.cpu.ops" in sys.modules and sys.modules["kernels"] is kernels
"""


@pytest.mark.slow
def test_bitsandbytes_asks_the_hub_for_no_kernel():
    """It would ask only on a processor with AVX512-BF16."""
    done = subprocess.run([sys.executable, "-c", IMPORT], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "") and "kernels" not in done.stderr
