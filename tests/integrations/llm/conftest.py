"""Tiny random chat models, and a text task that they can learn in a second."""

import copy
import functools

import pytest
import tokenizers
import torch
import transformers

from rltrials.api.component import Site
from rltrials.api.text import Prompt, TextEnv
from rltrials.integrations.llm.grpo.factory import GRPO
from rltrials.integrations.llm.grpo.trainer import GRPOTrainer

TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {{ message.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}{% if enable_thinking is false %}<plain>{% endif %}"
    "assistant: {% endif %}"
)


def byte_tokenizer():
    """One token a byte. As in SmolLM2, the pad token is the end token, and ends each chat turn."""
    alphabet = ["<end>", "<stop>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    vocabulary = {token: index for index, token in enumerate(alphabet)}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<end>", pad_token="<end>", chat_template=TEMPLATE
    )


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    @functools.cache
    def save(architecture="llama", sliding_window=None, dtype=torch.float32, **changes):
        folder, tokenizer = tmp_path_factory.mktemp(architecture), byte_tokenizer()
        config = transformers.AutoConfig.for_model(
            architecture,
            vocab_size=len(tokenizer),
            hidden_size=64,
            intermediate_size=256,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=16,
            max_position_embeddings=2048,
            initializer_range=0.1,
            sliding_window=sliding_window,
            bos_token_id=None,
            pad_token_id=0,
            eos_token_id=[0, 1],
            **changes,
        )
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config).to(dtype).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="session")
def learner(model_folder, site):
    """Makes settings whose model is prepared."""

    def make(architecture="llama", sliding_window=None, **given):
        model = str(model_folder(architecture, sliding_window))
        defaults = {"model": model, "max_new_tokens": 6, "learning_rate": 1e-2, "lora_rank": 16}
        settings = GRPO(kind="grpo", **{**defaults, **given})
        if not site.folder(settings.pretrained).exists():
            settings.pretrained.build(site)
        return settings

    return make


class Script(TextEnv):
    """Asks `prompts` in turn, and pays `pay(answers so far)`: a reward, or that and an info."""

    def __init__(self, prompts, pay):
        self.prompts, self.pay = prompts, pay
        self.seeds, self.heard = [], []  # They outlive episodes, so branches share them.

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        self.answers = ()
        return self.prompts[0], {}

    def step(self, action):
        self.heard.append((len(self.answers), action))
        self.answers += (action.text,)
        paid = self.pay(self.answers)
        reward, info = paid if isinstance(paid, tuple) else (paid, {})
        over = len(self.answers) == len(self.prompts)
        return self.prompts[0 if over else len(self.answers)], reward, over, False, info

    def branch(self):
        return copy.copy(self)

    def state_dict(self):
        return {"answers": self.answers}

    def load_state_dict(self, state):
        self.answers = state["answers"]
        return self.prompts[len(self.answers)]


@pytest.fixture(scope="session")
def train(learner, site):
    """Makes a trainer on a `Script`, and returns both."""

    def make(pay, prompts=None, steps=100, **settings):
        env = Script(prompts or [Prompt("Say something.")], pay)
        return GRPOTrainer(learner(**settings), env, site, seed=1, steps=steps), env

    return make
