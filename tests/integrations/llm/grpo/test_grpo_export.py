"""An export loads with the lines on its card, which use peft and transformers alone."""

import shutil

import pytest
import torch

from rltrials.errors import UserError
from rltrials.integrations.llm import loading


@pytest.fixture
def exported(train, learner, site, tmp_path, monkeypatch):
    """Returns the evaluated model, and what the card's lines make of its export."""

    def export(merged, **given):
        trainer, _ = train(lambda answers: float(len(set(answers[0]))), entropy_coef=0.1, **given)
        trainer.update()
        trainer.snapshot(tmp_path / "snapshot")
        settings, folder = learner(**given), tmp_path / "export"
        settings.export(None, site, tmp_path / "snapshot", folder, merged)
        for file in folder.iterdir():
            assert str(tmp_path.parent).encode() not in file.read_bytes(), file
        if not merged:  # A base model from a local folder is named without its place.
            shutil.copytree(settings.model, folder / settings.pretrained.local.name)
        monkeypatch.chdir(folder)
        exec(settings.usage(merged), loaded := {})
        base, _ = loading.load(settings, site)
        return loading.with_saved_adapter(base, tmp_path / "snapshot"), loaded

    return export


@pytest.mark.parametrize(
    ("merged", "given"),
    [
        (True, {}),
        (True, {"precision": "bf16"}),
        (False, {"chat_options": {"enable_thinking": False}}),
        (False, {"quantization": "nf4"}),
    ],
)
@torch.no_grad()
@pytest.mark.slow
def test_an_export_gives_the_logits_of_the_trained_adapter(exported, merged, given):
    with torch.enable_grad():
        evaluated, loaded = exported(merged, **given)
    if merged:
        evaluated = evaluated.float()
    inputs = loaded["inputs"]
    expected = evaluated(**inputs).logits
    with evaluated.disable_adapter():
        assert (evaluated(**inputs).logits - expected).abs().max() > 0.5
    # On some processors, bitsandbytes computes 4-bit inference in bf16.
    tolerance = 0.1 if "quantization" in given else 1e-4
    torch.testing.assert_close(loaded["model"](**inputs).logits, expected, atol=tolerance, rtol=0)
    assert ("<plain>" in loaded["tokenizer"].decode(inputs["input_ids"][0])) == (
        "chat_options" in given
    )
    if merged:
        assert type(loaded["model"]).__name__ == "LlamaForCausalLM"
        assert not any("lora" in name for name in loaded["model"].state_dict())
        assert loaded["model"].generation_config.eos_token_id == [0, 1]


def test_a_four_bit_base_is_not_merged(learner, site, tmp_path):
    with pytest.raises(UserError, match="Leave out --merged"):
        learner(quantization="nf4").export(None, site, tmp_path, tmp_path, merged=True)
