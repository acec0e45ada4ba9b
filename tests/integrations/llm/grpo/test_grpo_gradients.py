"""The fast pass against the plain one, and the loss against TRL's."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from rltrials.api.text import Prompt
from rltrials.integrations.llm import loading, scoring
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.grpo import loss
from rltrials.integrations.llm.padded_forward import PaddedForward
from rltrials.integrations.llm.prefix_tree import ARCHITECTURES, PrefixTree
from rltrials.integrations.llm.sampling import Sampler

PROMPTS = [Prompt("Name a colour.", "Be brief."), Prompt("Name a much bigger number.", "Be brief.")]
# Unequal lengths, a shared start, a repeat, and both end tokens.
ANSWERS = [(9, 8, 7, 6, 5, 4), (9, 8, 0), (1,), (9, 8, 0)]
RETURNS = np.array([[3.0, 0.0, 1.0, -2.0], [0.5, 0.25, 4.0, 1.0]])


def adapted(settings, site):
    model, chat = loading.load(settings, site)
    torch.manual_seed(1)
    model = loading.with_new_adapter(model, settings)
    for name, weight in model.named_parameters():
        if "lora_B" in name:  # At their start of zero, half of all gradients would be zero too.
            torch.nn.init.normal_(weight, std=0.05)
    return model, chat


def written(chat):
    completions = []
    for prompt in PROMPTS:
        for tokens in ANSWERS:
            completions.append(Completion(chat, chat.tokenize(prompt), None))
            for token in tokens:
                completions[-1].write(token)
    return completions


def gradient(model, total):
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    return torch.cat([part.flatten() for part in torch.autograd.grad(total, weights)])


def our_loss(forward, completions, settings, old=None, reference=None):
    scores = scoring.score(forward, completions, settings.temperature, settings.entropy_coef > 0)
    old = scores.log_probabilities.detach() if old is None else old
    lengths = [len(completion.decided) for completion in completions]
    advantages = loss.advantages(RETURNS, settings).ravel().tolist()
    total = loss.summed_loss(scores, old, reference, advantages, lengths, settings)
    return total / loss.divisor(lengths, settings)


def relative_error(ours, theirs):
    return float((ours - theirs).norm() / theirs.norm())


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_shared_prompt_gradients_equal_the_plain_passes(architecture, learner, site):
    settings = learner(architecture, entropy_coef=0.1)
    model, chat = adapted(settings, site)
    completions = written(chat)
    plain = gradient(model, our_loss(PaddedForward(model), completions, settings))

    def shared(prompts_with_gradients):
        tree = PrefixTree(model)
        with torch.set_grad_enabled(prompts_with_gradients):
            tree.read([completion.question.tokens for completion in completions])
        # As in training, sampling comes between the two halves of the pass.
        Sampler(model, settings).write([Completion(chat, completions[0].question, None)], tree)
        return gradient(model, our_loss(tree, completions, settings))

    assert relative_error(shared(True), plain) < 1e-4
    assert relative_error(shared(False), plain) > 0.1  # The fault that this test is there for.


def test_any_forest_of_sequences_reads_as_its_sequences_do(learner, site):
    model, _ = adapted(learner("qwen3"), site)
    for seed in range(10):
        generator, tree = np.random.default_rng(seed), PrefixTree(model)
        for _ in range(3):
            lengths = generator.integers(1, 9, size=5)
            sequences = [tuple(generator.integers(3, size=size).tolist()) for size in lengths]
            places = [generator.integers(size, size=2).tolist() for size in lengths]
            expected = PaddedForward(model).hidden(sequences, places)
            torch.testing.assert_close(tree.hidden(sequences, places), expected, atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore:.*(rollout_func|gradient_checkpointing|torch.jit)")
@pytest.mark.parametrize("scale", ["group", "none"])
@pytest.mark.parametrize("kind", ["grpo", "dr_grpo", "dapo"])
@pytest.mark.slow
def test_the_loss_and_its_gradient_are_trls(kind, scale, learner, site, tmp_path):
    trl = pytest.importorskip("trl")
    import datasets
    import transformers

    settings = learner(loss=kind, scale_rewards=scale, kl_coef=0.3, clip_high=0.28, temperature=0.7)
    model, chat = adapted(settings, site)
    completions = written(chat)
    peer = trl.GRPOTrainer(
        model,
        reward_funcs=lambda **_: RETURNS.ravel().tolist(),
        rollout_func=lambda *_: {
            "prompt_ids": [list(completion.question.tokens) for completion in completions],
            "completion_ids": [list(completion.tokens) for completion in completions],
            "logprobs": None,
        },
        processing_class=transformers.AutoTokenizer.from_pretrained(settings.model),
        train_dataset=datasets.Dataset.from_dict({"prompt": ["a", "b"]}),
        args=trl.GRPOConfig(
            tmp_path,
            loss_type=kind,
            scale_rewards=scale,
            beta=0.3,
            epsilon_high=0.28,
            temperature=0.7,
            max_completion_length=6,
            num_generations=4,
            per_device_train_batch_size=8,
            bf16=False,
            gradient_checkpointing=False,
            use_cpu=True,
            report_to="none",
        ),
    )
    peer.current_gradient_accumulation_steps = 1
    model.train()
    batch = peer._generate_and_score_completions([{"prompt": text} for text in "aaaabbbb"])

    # An old policy far enough away that clipping acts on both sides.
    now = scoring.score(
        PaddedForward(model), completions, settings.temperature, settings.entropy_coef > 0
    ).log_probabilities.detach()
    old = now + torch.linspace(-0.6, 0.6, len(now))[torch.randperm(len(now))]
    rows = old.split([len(completion.tokens) for completion in completions])
    batch["old_per_token_logps"] = pad_sequence(list(rows), batch_first=True)
    theirs = peer._compute_loss(model, batch)
    reference = batch["ref_per_token_logps"][batch["completion_mask"].bool()]
    ours = our_loss(PrefixTree(model), completions, settings, old, reference)

    assert ours.item() == pytest.approx(theirs.item(), rel=1e-4)
    assert relative_error(gradient(model, ours), gradient(model, theirs)) < 1e-4


def test_a_flat_group_has_no_advantages(learner):
    returns = np.array([[1.0, 1.0, 1.0], [0.1, 0.1, 0.1], [0.0, 1.0, 2.0]])
    advantages = loss.advantages(returns, learner())
    assert advantages[:2].tolist() == [[0, 0, 0]] * 2
    assert advantages[2] == pytest.approx([-1, 0, 1], abs=1e-3)


def test_the_loss_sees_the_distribution_that_a_choice_was_drawn_from(learner, site):
    settings = learner(constrain=True, train_on="choice", temperature=2)
    model, chat = adapted(settings, site)
    prompt = Prompt("Pick.", lead="It:", choices=(" go", " gone", " good", " stay"))
    generator = np.random.default_rng(0)
    completions = [Completion(chat, chat.tokenize(prompt), generator) for _ in range(600)]
    Sampler(model, settings).write(completions)
    by_text = defaultdict(list)
    for completion in completions:
        by_text[completion.answer().text].append(completion)
    assert set(by_text) == {"It: go", "It: gone", "It: good", "It: stay"}
    # Only where the choices part: g or s, and then the end, n or o.
    assert by_text["It: stay"][0].decided == [1] and by_text["It: gone"][0].decided == [1, 3]
    chances = {
        text: scoring.score(
            PrefixTree(model), same[:1], settings.temperature, settings.entropy_coef > 0
        )
        .log_probabilities.sum()
        .exp()
        .item()
        for text, same in by_text.items()
    }
    assert sum(chances.values()) == pytest.approx(1, abs=1e-5)
    assert chances == pytest.approx({t: len(same) / 600 for t, same in by_text.items()}, abs=0.06)
