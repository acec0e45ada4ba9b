"""The packed decoder and the chunked loss against the plain computation."""

from contextlib import nullcontext

import numpy as np
import peft
import pytest
import torch

from rltrials.api.text import Prompt
from rltrials.errors import UserError
from rltrials.integrations.llm import attention, known_outputs, loading, scoring
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.packed_decoder import ARCHITECTURES, can_pack
from rltrials.integrations.llm.padded_forward import PaddedForward
from rltrials.integrations.llm.prefix_tree import PrefixTree
from rltrials.integrations.llm.sampling import Sampler

PROMPTS = [Prompt("Name a colour."), Prompt("Name a number.", "Be brief.")]
needs_fbgemm = pytest.mark.skipif(
    "fbgemm" not in torch.backends.quantized.supported_engines, reason="FBGEMM is for x86"
)


def adapted(settings, site):
    model, chat = loading.load(settings, site)
    model = loading.with_new_adapter(model, settings)
    torch.manual_seed(1)
    for name, weight in model.named_parameters():
        if "lora_B" in name or name.endswith(("bias", "norm.weight")):
            weight.data += 0.05 * torch.randn_like(weight)
    return model, chat


def unwritten(chat):
    prompts = enumerate(PROMPTS * 3)
    return [Completion(chat, chat.tokenize(it), np.random.default_rng(n)) for n, it in prompts]


def gradient(model, values):
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    total = (values * torch.linspace(-1, 1, len(values))).sum()
    return torch.cat([part.flatten() for part in torch.autograd.grad(total, weights)])


def assert_close(ours, expected):
    assert (ours - expected).norm() < 1e-4 * expected.norm()


@needs_fbgemm
@pytest.mark.parametrize(
    ("architecture", "targets"), [*((it, []) for it in ARCHITECTURES), ("llama", ["v_proj"])]
)
def test_packed_sampling_gives_the_plain_answers_and_gradients(
    architecture, targets, learner, model_folder, site, monkeypatch
):
    folder = model_folder(architecture, dtype=torch.bfloat16)
    settings = learner(model=str(folder), lora_targets=targets)
    model, chat = adapted(settings, site)
    packed, plain, sampler = unwritten(chat), unwritten(chat), Sampler(model, settings)
    tree = PrefixTree(model)
    tree.read([completion.question.tokens for completion in packed])
    sampler.write(packed, tree)
    sampler.shares_prompts = False
    sampler.write(plain)
    assert [it.tokens for it in packed] == [it.tokens for it in plain]

    replays, replay = [], known_outputs._replay
    monkeypatch.setattr(known_outputs, "_replay", lambda *a: replays.append(1) or replay(*a))
    # As when a flat group is left out, only some of what was sampled is trained.
    ours = scoring.score(tree, packed[:0:-1], settings.temperature).log_probabilities
    expected = scoring.score(
        PaddedForward(model), plain[:0:-1], settings.temperature
    ).log_probabilities
    assert len(replays) == 2 * 7
    assert_close(ours, expected)
    assert_close(gradient(model, ours), gradient(model, expected))


@pytest.mark.parametrize("seed", range(6))
def test_long_answers_of_any_shape_have_the_plain_probabilities_and_gradients(
    seed, learner, model_folder, site, monkeypatch
):
    """Rows outgrow their cache and end apart, and attention takes each of its forms."""
    generator = np.random.default_rng(seed)
    monkeypatch.setattr(attention, "WORTH_SHARING", [0, 2**30][seed % 2])
    monkeypatch.setattr(attention, "GATHER_COST", [-1000, 0, 1000][seed % 3])
    folder = model_folder("qwen3", dtype=[torch.bfloat16, torch.float32][seed // 3])
    settings = learner(model=str(folder), max_new_tokens=150)
    model, chat = adapted(settings, site)
    prompts = [Prompt("ab" * generator.integers(1, 40), "Be brief.") for _ in range(3)] * 2
    completions = [Completion(chat, chat.tokenize(it), generator) for it in prompts]
    tree = PrefixTree(model)
    tree.read([completion.question.tokens for completion in completions])
    Sampler(model, settings).write(completions, tree)
    lengths = {len(it.tokens) for it in completions}
    assert max(lengths) > 70 and len(lengths) > 1
    ours, expected = (
        scoring.score(it, completions, 1).log_probabilities for it in (tree, PaddedForward(model))
    )
    assert_close(torch.tensor([p for it in completions for p in it.log_probabilities]), expected)
    assert_close(ours, expected)
    assert_close(gradient(model, ours), gradient(model, expected))


@needs_fbgemm
def test_a_packed_model_samples_with_the_adapter_of_the_moment(train, model_folder):
    def curve(packs):
        folder = model_folder(dtype=torch.bfloat16)
        trainer, _ = train(lambda answers: len(set(answers[0])), model=str(folder))
        assert trainer._sampler._packed
        if not packs:
            trainer._sampler._packed = None
        return [trainer.update()["entropy"] for _ in range(3)]

    assert curve(True) == pytest.approx(curve(False), rel=1e-3)


LORA = {"target_modules": ["q_proj", "down_proj"]}


def published(config, model, folder):
    """Saves an adapter all of whose weights matter."""
    torch.manual_seed(0)
    model = peft.get_peft_model(model, config)
    for weight in (it for it in model.parameters() if it.requires_grad):
        weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model.eval()


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:`lora_bias")
@pytest.mark.parametrize(
    ("config", "plain"),
    [
        (peft.LoraConfig(**LORA, use_rslora=True, rank_pattern={"q_proj": 2}), True),
        (peft.LoraConfig(**LORA, use_dora=True), False),
        (peft.LoraConfig(**LORA, lora_bias=True), False),
        (peft.LoraConfig(**LORA, modules_to_save=["lm_head"]), False),
        (peft.LoraConfig(target_modules=["lm_head", "embed_tokens"]), False),
        (peft.IA3Config(**LORA, feedforward_modules=["down_proj"]), False),
    ],
)
def test_any_published_adapter_answers_as_under_peft(
    config, plain, learner, train, model_folder, site, tmp_path
):
    settings = learner(model=str(model_folder(dtype=torch.bfloat16)))
    theirs = published(config, loading.load(settings, site)[0], tmp_path)
    model, chat = loading.load(settings, site, tmp_path)
    Sampler(model, settings).write(completions := unwritten(chat))
    for it in completions:
        logits = theirs(torch.tensor([it.context])).logits[0, -len(it.tokens) - 1 : -1]
        expected = logits.log_softmax(-1)[range(len(it.tokens)), it.tokens]
        assert it.log_probabilities == pytest.approx(expected.tolist(), abs=1e-3)
    trainer, _ = train(len, model=settings.model)
    with nullcontext() if plain else pytest.raises(UserError, match="Use `kind: trl`"):
        trainer.warm_start(tmp_path)


def test_an_adapter_that_would_act_only_in_part_is_refused(learner, model_folder, site, tmp_path):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    published(config, loading.load(learner(), site)[0], tmp_path / "prompt")
    with pytest.raises(UserError, match="adds tokens to a prompt"):
        loading.load(learner(), site, tmp_path / "prompt")
    model, _ = loading.load(learner(), site)
    del model.model.layers[1]
    published(peft.LoraConfig(**LORA), model, tmp_path / "shallow")
    with pytest.raises(UserError, match=r"does not fit learner\.model"):
        loading.load(learner(), site, tmp_path / "shallow")


def test_weights_that_need_32_bits_are_not_packed(learner, site):
    assert not can_pack(loading.load(learner(), site)[0])


@pytest.mark.parametrize(
    ("architecture", "changes"), [("llama", {}), ("gemma2", {"final_logit_softcapping": 2.0})]
)
def test_the_chunked_loss_is_the_models_own_and_keeps_no_logits(
    architecture, changes, learner, model_folder, site, monkeypatch
):
    monkeypatch.setattr(scoring, "CHUNK_TOKENS", 4)
    folder = model_folder(architecture, 64, **changes)
    settings = learner(model=str(folder), entropy_coef=1, temperature=0.7, max_new_tokens=10)
    model, chat = adapted(settings, site)
    completion = unwritten(chat)[0]
    for token in range(10, 20):
        completion.write(token)
    logits = model(torch.tensor([completion.context])).logits[0, -11:-1]
    policy = (logits / 0.7).log_softmax(-1)
    expected = policy[range(10), completion.tokens] + scoring.entropy(policy)

    rows = []
    model.get_output_embeddings().register_forward_hook(
        lambda _, __, output: rows.append(output.shape[-2])
    )
    scores = scoring.score(PaddedForward(model), [completion], 0.7, entropies=True)
    ours = scores.log_probabilities + scores.entropies
    assert max(rows) == 4
    nodes, seen = [ours.grad_fn], set()
    while nodes:
        seen.add(node := nodes.pop())
        nodes += [child for child, _ in node.next_functions if child and child not in seen]
    assert not any("LogSoftmax" in node.name() for node in seen)
    assert_close(ours, expected)
    assert_close(gradient(model, ours), gradient(model, expected))
