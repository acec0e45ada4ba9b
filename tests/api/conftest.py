"""A user's folder: one of the examples, to edit and to run."""

import shutil
import sys
from pathlib import Path

import pytest
import yaml

from rltrials.api.user_code import forget_modules
from rltrials.study.study import Study
from rltrials.workflow.preflight import check_components

EXAMPLES = Path(__file__).parents[2] / "examples"


class Folder:
    def __init__(self, lab, example):
        self.lab, self.path = lab, lab.folder
        shutil.copytree(EXAMPLES / example, lab.folder, dirs_exist_ok=True)
        lab.plan = yaml.safe_load(lab.plan_file.read_text()) | {"study": "tiny"}
        lab.edit()

    def write(self, name, text):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_text(text)

    def replace(self, name, old, new):
        """Returns the line of the change."""
        before, found, after = (self.path / name).read_text().partition(old)
        assert found, old
        self.write(name, before + new + after)
        return before.count("\n") + 1

    def study(self, **overlay):
        """As a new process would read it."""
        forget_modules()
        return Study(self.lab.plan_file, self.lab.grid(**overlay), None)

    def checked(self, **overlay):
        check_components(study := self.study(**overlay))
        return study


@pytest.fixture
def example(lab, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Its stamps count whole seconds.
    yield lambda name: Folder(lab, name)
    forget_modules()


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    """A tiny random model that reads one token a byte."""
    import tokenizers
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("chat")
    alphabet = ["<end>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    core = tokenizers.Tokenizer(tokenizers.models.BPE({t: i for i, t in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    template = "{% for message in messages %}{{ message.content }}<end>{% endfor %}"
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<end>", pad_token="<end>", chat_template=template
    ).save_pretrained(folder)
    config = transformers.LlamaConfig(
        vocab_size=len(alphabet),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.1,
        bos_token_id=None,
        eos_token_id=0,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return str(folder)
