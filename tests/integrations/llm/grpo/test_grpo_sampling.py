"""From a prompt to an answer: the chat template, end tokens, sampling and the policy."""

import math
import shutil
from collections import Counter

import numpy as np
import pytest
import torch

from rltrials.api.text import Prompt
from rltrials.errors import UserError
from rltrials.integrations.llm import loading
from rltrials.integrations.llm.chat import Chat
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.prefix_tree import PrefixTree
from rltrials.integrations.llm.sampling import Sampler

PITCH = Prompt("Pick.", "Be brief.", lead="It:", choices=(" red", " tan"), then="\nWhy:")
PROMPTS = [Prompt("Hello."), Prompt("A longer question?", "Be brief."), PITCH]


def completion_of(chat, prompt, tokens):
    completion = Completion(chat, chat.tokenize(prompt), None)
    for token in tokens:
        if not completion.done:
            completion.write(token)
    return completion


def act(policy, prompts, seeds=None):
    policy.begin(seeds or range(len(prompts)))
    return policy.act(range(len(prompts)), prompts)


@pytest.fixture
def tokens_read(monkeypatch):
    """The number of tokens in each call of a model."""
    counts, forward = [], torch.nn.Embedding.forward
    monkeypatch.setattr(
        torch.nn.Embedding, "forward", lambda self, x: counts.append(x.numel()) or forward(self, x)
    )
    return counts


@pytest.mark.parametrize(
    ("architecture", "window"), [("llama", None), ("qwen3", None), ("gpt2", None), ("mistral", 8)]
)
def test_greedy_answers_are_those_of_generate(architecture, window, learner, site):
    settings = learner(architecture, window)
    model, chat = loading.load(settings, site)
    completions = [Completion(chat, chat.tokenize(prompt), None) for prompt in PROMPTS]
    Sampler(model, settings).write(completions)
    for completion in completions:
        prompt = torch.tensor([completion.question.tokens])
        alone = model.generate(
            prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=6, eos_token_id=[0, 1]
        )
        assert completion.context == tuple(alone[0].tolist())


def test_both_passes_sample_the_same_answers(learner, site):
    settings = learner(constrain=True, top_p=0.9)
    model, chat = loading.load(settings, site)

    def sample(shared):
        sampler = Sampler(model, settings)
        sampler.shares_prompts = shared
        completions = [
            Completion(chat, chat.tokenize(prompt), np.random.default_rng(seed))
            for seed, prompt in enumerate(PROMPTS * 3)
        ]
        sampler.write(completions)
        return [completion.tokens for completion in completions]

    assert sample(True) == sample(False)
    assert len(set(sample(True))) == 9


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [0.5, 0.3, 0.2]),
        ({"top_p": 0.7}, [0.625, 0.375, 0]),
        ({"temperature": 0.5}, [25 / 38, 9 / 38, 4 / 38]),
    ],
)
def test_temperature_and_top_p_shape_the_draws(given, expected, learner, site, monkeypatch):
    settings = learner(max_new_tokens=1, **given)
    model, chat = loading.load(settings, site)
    logits = torch.tensor([0, 0, 0.2, 0.5, 0.3]).log()
    monkeypatch.setattr(PrefixTree, "logits", lambda _, rows: logits.expand(len(rows), -1))
    question, generator = chat.tokenize(PROMPTS[0]), np.random.default_rng(0)
    completions = [Completion(chat, question, generator) for _ in range(3000)]
    Sampler(model, settings).write(completions)
    counts = Counter(completion.tokens[0] for completion in completions)
    assert [counts[token] / 3000 for token in (3, 4, 2)] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("end", [0, 1])
def test_the_first_end_token_is_trained_and_nothing_after_it(end, learner, site):
    _, chat = loading.load(learner(), site)
    completion = completion_of(chat, PROMPTS[0], [70, end, 71, 0])
    assert 0 in completion.question.tokens  # It is the pad token as well.
    assert (completion.tokens, completion.decided) == ((70, end), [0, 1])
    assert len(completion.answer().text) == 1


def test_a_stop_string_ends_only_free_text(learner, site):
    _, chat = loading.load(learner(constrain=True), site)
    prompt = Prompt("Pick.", lead="It:", choices=(" a", " b"), then="\n>", stop=("\n",))
    completion = completion_of(chat, prompt, chat._encode(" b\n>so\nmore"))
    assert completion.answer().text == "It: b\n>so"
    assert completion.decided == [1, 4, 5, 6]


def test_training_and_evaluation_see_the_same_tokens(train, learner, site, monkeypatch):
    seen, question = [], Chat.tokenize
    monkeypatch.setattr(Chat, "tokenize", lambda *args: seen.append(question(*args)) or seen[-1])
    options = {"chat_options": {"enable_thinking": False}}
    trainer, _ = train(lambda _: 0, [PITCH], **options)
    trainer.update()
    act(learner(**options).policy(None, site, None, True, True), [PITCH])
    trained, evaluated = (question.tokens for question in seen)
    assert trained == evaluated
    text = trainer.chat._decode(list(trained))
    assert text == "system: Be brief.<end>user: Pick.<end><plain>assistant: It:"


def test_a_groups_prompt_is_read_once_for_sampling_and_gradient(train, tokens_read):
    trainer, _ = train(
        lambda answers: "red" in answers[0],
        [PITCH],
        constrain=True,
        train_on="choice",
        group_size=32,
        learning_rate=1e-5,
    )
    trainer.update()  # The first also measures the KL divergence.
    tokens_read.clear()
    assert trainer.update()["gradient_norm"] > 0
    prompt = len(trainer.chat.tokenize(PITCH).tokens)
    # The space that both choices start with is read once to sample, and once with gradients.
    assert tokens_read == [prompt, 1, 1]


def test_a_greedy_policy_answers_a_prompt_once(learner, site, tokens_read):
    policy = learner().policy(None, site, None, greedy=True, final=True)
    answers, work = act(policy, PROMPTS), sum(tokens_read)
    assert act(policy, PROMPTS * 2) == answers * 2
    assert sum(tokens_read) == work


def test_a_sampled_answer_depends_on_its_seed_and_not_on_its_batch(learner, site):
    policy = learner(evaluation_batch=2).policy(None, site, None, greedy=False, final=True)
    together = [it.text for it in act(policy, [PITCH, *PROMPTS], seeds=[10, 1, 2, 20])]
    assert together[0] == act(policy, [PITCH], seeds=[10])[0].text != together[3]


def test_earlier_snapshots_skip_optional_turns_and_untrained_text(learner, site):
    settings = learner(constrain=True, train_on="choice")
    prompts = [PITCH, Prompt("Guess.", choices=("x", "y"), optional=True)]
    early, final = (
        act(settings.policy(None, site, None, True, it), prompts) for it in (False, True)
    )
    assert [answer.skipped for answer in early + final] == [True, True, False, False]
    assert final[0].text.startswith(early[0].text + "\nWhy:") and final[1].text in ("x", "y")
    assert 0 < early[0].entropy == pytest.approx(final[0].entropy, abs=1e-5)
    assert early[0].entropy < math.log(2)


def test_a_model_that_cannot_do_the_task_says_why(learner, site, model_folder, tmp_path):
    with pytest.raises(UserError, match="has no option 'enable_thinkng'"):
        loading.load(learner(chat_options={"enable_thinkng": False}), site)
    with pytest.raises(UserError, match=r"Lower learner\.max_new_tokens"):
        loading.load(learner(max_new_tokens=2048), site)[1].tokenize(PITCH)
    folder = shutil.copytree(model_folder(), tmp_path / "model")
    (folder / "chat_template.jinja").write_text("{{ raise_exception('No system role') }}")
    with pytest.raises(UserError, match="No system role"):
        loading.load(learner(model=str(folder)), site)[1].tokenize(PITCH)
    (folder / "chat_template.jinja").unlink()
    with pytest.raises(UserError, match="has no option 'enable_thinking'"):
        loading.load(learner(model=str(folder), chat_options={"enable_thinking": False}), site)
    (folder / "model.safetensors").write_text("cut short")
    with pytest.raises(UserError, match="does not load as a causal language model"):
        loading.load(learner(model=str(folder)), site)
