"""`choose_by: likelihood`, against the model's own forward pass."""

from collections import Counter

import numpy as np
import pytest
import torch

from rltrials.api.text import Prompt
from rltrials.integrations.llm import loading, scoring
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.padded_forward import PaddedForward
from rltrials.integrations.llm.prefix_tree import PrefixTree
from rltrials.integrations.llm.sampling import Sampler

BY_LIKELIHOOD = {"constrain": True, "choose_by": "likelihood", "chat_template": False}
PROMPT = Prompt("x = 1", choices=(" + a;", " + b;", " - a;", " -aa;"))


def plain_likelihoods(model, question):
    totals = []
    for choice in question.ranked:
        tokens = torch.tensor([question.tokens + choice])
        predicted = model(tokens).logits[0, :-1].log_softmax(-1)
        totals.append(predicted.gather(1, tokens[0, 1:, None]).sum())
    return torch.stack(totals)


@pytest.fixture
def loaded(learner, site):
    settings = learner(**BY_LIKELIHOOD, temperature=2)
    model, chat = loading.load(settings, site)
    return settings, loading.with_new_adapter(model, settings), chat


@pytest.mark.parametrize("forward", [PaddedForward, PrefixTree])
def test_the_chance_of_a_choice_and_its_gradient_are_the_plain_passes(loaded, forward):
    settings, model, chat = loaded
    question = chat.tokenize(PROMPT)
    assert len(question.tokens) == len(PROMPT.user)  # No template surrounds it.
    completion = Completion(chat, question, np.random.default_rng(0))
    Sampler(model, settings).write([completion])
    (ours,) = scoring.score(forward(model), [completion], 2).log_probabilities
    plain = (plain_likelihoods(model, question) / 2).log_softmax(-1)[completion.choice]
    assert [ours.item(), *completion.log_probabilities] == pytest.approx([plain.item()] * 2, 1e-3)

    weights = [weight for weight in model.parameters() if weight.requires_grad]
    found, expected = (
        torch.cat([part.flatten() for part in torch.autograd.grad(value, weights)])
        for value in (ours, plain)
    )
    assert (found - expected).norm() < 1e-3 * expected.norm()


def test_choices_are_drawn_at_their_chances_and_the_likeliest_is_greedy(loaded):
    settings, model, chat = loaded
    question, generator = chat.tokenize(PROMPT), np.random.default_rng(0)
    completions = [Completion(chat, question, it) for it in [None, *[generator] * 600]]
    Sampler(model, settings).write(completions)
    greedy, *drawn = (completion.answer().text for completion in completions)
    chances = (plain_likelihoods(model, question) / 2).softmax(-1).tolist()
    assert greedy == PROMPT.choices[np.argmax(chances)]
    assert [Counter(drawn)[it] / 600 for it in PROMPT.choices] == pytest.approx(chances, abs=0.06)


@pytest.mark.parametrize("gradient_batch", [None, 4])
def test_training_makes_the_rewarded_choice_the_likeliest(train, gradient_batch):
    trainer, _ = train(
        lambda answers: float(answers[-1] == " - a;"),
        [PROMPT],
        temperature=3,
        gradient_batch=gradient_batch,
        **BY_LIKELIHOOD,
    )
    rewards = [trainer.update()["reward"] for _ in range(20)]
    assert rewards[0] < 0.5 and np.mean(rewards[-4:]) > 0.8
