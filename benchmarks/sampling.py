"""Evaluation's sampler beside transformers' `generate`, on one CPU thread.

The model is tiny and random, so the time is that of the loop around it. Both sides answer the same
prompts in one batch, and neither may stop early.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

from rltrials.api.component import Site
from rltrials.api.text import Prompt
from rltrials.integrations.llm import loading
from rltrials.integrations.llm.grpo.factory import GRPO
from rltrials.integrations.llm.policy import ChatPolicy

ANSWERS = 16
BYTE_TOKENS = 257
TINY = {
    "hidden_size": 64,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.1,
}
PROMPTS = [Prompt(f"{number}: {'How many are left? ' * (1 + number % 4)}") for number in range(16)]


def save_tokenizer(folder: Path, words: int = 0, **options: Any) -> None:
    """One token a byte, and so many `words` that a model can write but no prompt has."""
    alphabet = ["<end>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    alphabet += (f"w{number}" for number in range(words))
    core = tokenizers.Tokenizer(tokenizers.models.BPE({it: n for n, it in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>", **options)
    fast.save_pretrained(folder)


def save_model(folder: Path, architecture: str, vocabulary: int, **changes: Any) -> None:
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=vocabulary,
        max_position_embeddings=4096,
        bos_token_id=None,
        eos_token_id=0,
        **TINY | changes,
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def evaluation(settings: GRPO, site: Site, greedy: bool) -> Callable[[], list[int]]:
    policy = ChatPolicy(settings, site, None, greedy, final=True)
    policy._chat.ends = ()
    policy.begin(range(ANSWERS))
    return lambda: [len(it.tokens) for it in policy.act(range(ANSWERS), PROMPTS)]


def generate(settings: GRPO, site: Site, greedy: bool) -> Callable[[], list[int]]:
    model, tokenizer = loading.from_folder(settings, settings.pretrained.fetched(site))
    model.generation_config.eos_token_id, tokenizer.pad_token = None, tokenizer.eos_token
    texts = [prompt.user for prompt in PROMPTS]
    inputs = tokenizer(texts, padding=True, padding_side="left", return_tensors="pt")
    sampling = {} if greedy else {"do_sample": True, "top_k": 0}
    write = partial(model.generate, max_new_tokens=settings.max_new_tokens, pad_token_id=0)
    return lambda: [len(it) - len(inputs.input_ids[0]) for it in write(**inputs, **sampling)]


def seconds(answer: Callable[[], list[int]], tokens: int) -> float:
    start = time.process_time()
    assert answer() == [tokens] * ANSWERS
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[500, 2000])
    parser.add_argument("--architecture", default="llama")
    parser.add_argument("--vocabulary", type=int, default=BYTE_TOKENS)
    parser.add_argument("--rounds", type=int, default=3, help="the least time of them counts")
    arguments = parser.parse_args()
    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        save_tokenizer(model := Path(folder, "model"))
        save_model(model, arguments.architecture, arguments.vocabulary)
        site = Site(Path(folder))
        GRPO(kind="grpo", model=str(model)).pretrained.build(site)
        print("tokens  decoding  ours, CPU s  generate, CPU s")
        for tokens in arguments.tokens:
            settings = GRPO(kind="grpo", model=str(model), max_new_tokens=tokens)
            for name in ("greedy", "sampled"):
                rounds = [
                    [
                        seconds(side(settings, site, name == "greedy"), tokens)
                        for side in (evaluation, generate)
                    ]
                    for _ in range(arguments.rounds)
                ]
                ours, theirs = map(min, zip(*rounds, strict=True))
                print(f"{tokens:6}  {name:8}  {ours:11.2f}  {theirs:15.2f}", flush=True)
                ratios[f"{name}_{tokens}_vs_generate"] = round(theirs / ours, 2)
    print(json.dumps({"ratios": ratios}))


if __name__ == "__main__":
    main()
