"""GRPO steps, ours beside TRL's GRPOTrainer, on one CPU thread, and the memory of our loss.

Both train the same LoRA adapter of SmolLM2-135M-Instruct in fp32, without checkpointing, on the
same prompts. Neither may stop early, so every answer has the full length. Each side runs in a fresh
process, and its first step is discarded. TRL needs about 11 GB of memory.
"""

import argparse
import copy
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rltrials.api.component import Site
from rltrials.api.text import Answer, Prompt, TextEnv
from rltrials.integrations.llm.grpo.factory import GRPO
from rltrials.integrations.llm.settings import DTYPES

LONG_PROMPT_TOKENS = 350
QWEN_VOCABULARY = 151_936
Chat = list[dict[str, str]]


class Case(NamedTuple):
    suffix: str
    """The ending of its ratios' names."""
    group: int
    new_tokens: int
    long_prompt: bool
    passes: int = 1
    """TRL's gradient passes in a step. It writes all answers at once either way."""
    folder: str | None = None
    """Of another model."""
    precision: str = "fp32"

    def learner(self) -> GRPO:
        other = {"model": self.folder, "revision": None} if self.folder else {}
        return learner(self.group, self.new_tokens, precision=self.precision, **other)


CASES = {
    "group8": Case("", 8, 32, True),
    "group4": Case("_group4_80_tokens", 4, 80, True),
    "dataset": Case("_dataset", 8, 64, False),
    "long": Case("_512_tokens", 8, 512, False, passes=2),  # One pass would need about 16 GB.
}


def learner(group: int = 8, tokens: int = 32, **changes: Any) -> GRPO:
    model = {
        "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    }
    return GRPO(kind="grpo", group_size=group, max_new_tokens=tokens, **model | changes)


def reward(text: str) -> float:
    """Different for almost any two answers, so that no group is flat and skipped."""
    return zlib.crc32(text.encode()) / 2**32


class Questions(TextEnv):
    """Asks the chats in turn."""

    def __init__(self, chats: list[Chat]) -> None:
        self._chats = itertools.cycle(chats)

    def reset(self, **_: Any) -> tuple[Prompt, dict[str, Any]]:
        self.prompt = Prompt(messages=next(self._chats))
        return self.prompt, {}

    def step(self, action: Answer) -> tuple[Prompt, float, bool, bool, dict[str, Any]]:
        return self.prompt, reward(action.text), True, False, {}

    def branch(self) -> "Questions":
        return copy.copy(self)


def word_problem(number: int) -> Chat:
    question = (
        f"A shop has {17 + 6 * number} clocks and sells {3 + number} of them each day. "
        "How many are left after 4 days? Think step by step."
    )
    return [{"role": "user", "content": question}]


def long_chat(folder: Path) -> Chat:
    """A chat that is LONG_PROMPT_TOKENS long in the model's template."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    words = ("Write a long story about a firm that makes clocks and grows fast " * 40).split()
    for count in range(len(words)):
        chat = [{"role": "user", "content": " ".join(words[: count + 1])}]
        encoded = tokenizer.apply_chat_template(chat, add_generation_prompt=True)
        if len(encoded["input_ids"]) == LONG_PROMPT_TOKENS:
            return chat
    raise ValueError(f"No prompt has exactly {LONG_PROMPT_TOKENS} tokens.")


def run_ours(case: Case, site: Site, chats: list[Chat], step_done: Callable[[], None]) -> None:
    from rltrials.integrations.llm.grpo.trainer import GRPOTrainer

    settings = case.learner()
    trainer = GRPOTrainer(settings, Questions(chats), site, 0, len(chats))
    trainer.chat.ends = ()
    for _ in chats:
        row = trainer.update()
        step_done()
        assert row["answer_tokens"] == settings.max_new_tokens and row["gradient_norm"] > 0


def run_trl(case: Case, site: Site, chats: list[Chat], step_done: Callable[[], None]) -> None:
    import datasets
    import peft
    import transformers
    import trl

    settings = case.learner()

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            step_done()

    def rewards(completions: list[Any], completion_ids: list[list[int]], **_: Any) -> list[float]:
        assert {len(ids) for ids in completion_ids} == {settings.max_new_tokens}
        return [reward(completion[0]["content"]) for completion in completions]

    folder = settings.pretrained.fetched(site)
    trl.GRPOTrainer(
        transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=DTYPES[case.precision]),
        reward_funcs=rewards,
        train_dataset=datasets.Dataset.from_dict({"prompt": chats}),
        peft_config=peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=settings.lora_rank,
            lora_alpha=settings.lora_alpha,
            target_modules="all-linear",
        ),
        args=trl.GRPOConfig(
            str(site.inputs / "trl"),
            num_generations=settings.group_size,
            per_device_train_batch_size=settings.group_size // case.passes,
            gradient_accumulation_steps=case.passes,
            max_completion_length=settings.max_new_tokens,
            generation_kwargs={"min_new_tokens": settings.max_new_tokens},
            learning_rate=settings.learning_rate,
            max_steps=len(chats),
            bf16=case.precision == "bf16",  # By default it is on, and slow on most CPUs.
            gradient_checkpointing=False,
            use_cpu=site.device == "cpu",
            save_strategy="no",
            report_to="none",
        ),
        callbacks=[Clock()],
    ).train()


SIDES = {"ours": run_ours, "trl": run_trl}


def peak_gib() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2 ** (30 if sys.platform == "darwin" else 20)


def time_steps(site: Site, side: str, fields: list[Any], steps: int) -> dict[str, float]:
    import torch

    case = Case(*fields)
    chats = [word_problem(number) for number in range(1 + steps)]
    if case.long_prompt:
        chats = [long_chat(learner().pretrained.fetched(site))] * len(chats)
    clocks: list[tuple[float, float]] = []

    def step_done() -> None:
        torch.get_device_module(site.device).synchronize()
        clocks.append((time.process_time(), time.time()))

    SIDES[side](case, site, chats, step_done)
    cpu, wall = ((last - first) / steps for first, last in zip(clocks[0], clocks[-1], strict=True))
    gib = torch.cuda.max_memory_allocated() / 2**30 if site.device == "cuda" else peak_gib()
    return {"cpu": cpu, "wall": wall, "gib": gib}


def loss_memory(site: Site, tokens: int) -> dict[str, float]:
    """What the loss and its gradient add to the peak, in a small model with Qwen's vocabulary."""
    import torch
    import transformers

    from rltrials.integrations.llm import loading, scoring
    from rltrials.integrations.llm.chat import Chat
    from rltrials.integrations.llm.completion import Completion
    from rltrials.integrations.llm.grpo import loss
    from rltrials.integrations.llm.prefix_tree import PrefixTree

    settings = learner(8, tokens // 8)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 1}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=QWEN_VOCABULARY, num_attention_heads=2, **sizes)
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(settings.pretrained.fetched(site))
    chat = Chat(tokenizer, model, settings)
    question = chat.tokenize(Prompt(messages=word_problem(0)))
    completions = [Completion(chat, question, None) for _ in range(8)]
    for completion in completions:
        for token in torch.randint(10, QWEN_VOCABULARY, [tokens // 8]).tolist():
            completion.write(token)
    model, before = loading.with_new_adapter(model, settings), peak_gib()
    scores = scoring.score(PrefixTree(model), completions, settings.temperature)
    old = scores.log_probabilities.detach()
    loss.summed_loss(scores, old, None, [1, -1] * 4, [tokens // 8] * 8, settings).backward()
    return {"mib": 1024 * (peak_gib() - before)}


JOBS: dict[str, Callable[..., dict[str, float]]] = {"steps": time_steps, "loss": loss_memory}


def in_fresh_process(job: str, site: Site, *arguments: object) -> dict[str, float]:
    given = json.dumps([job, str(site.inputs), site.device, *arguments])
    done = subprocess.run(
        [sys.executable, __file__, "--job", given],
        env={**os.environ, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{done.stderr}\nThe job {job} {arguments} ended with status {done.returncode}.")
    return json.loads(done.stdout.splitlines()[-1])


def compare(site: Site, name: str, steps: int) -> dict[str, float]:
    case, costs = CASES[name], {}
    for side in SIDES:
        cost = costs[side] = in_fresh_process("steps", site, side, case, steps)
        figures = f"{cost['cpu']:10.1f}  {cost['wall']:11.1f}  {cost['gib']:8.1f}"
        print(f"{name:7}  {case.group:5}  {case.new_tokens:10}  {side:4}  {figures}", flush=True)
    # By CPU time, which other work on the machine disturbs least.
    return {
        f"step_vs_trl{case.suffix}": round(costs["trl"]["cpu"] / costs["ours"]["cpu"], 2),
        f"memory_vs_trl{case.suffix}": round(costs["trl"]["gib"] / costs["ours"]["gib"], 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3, help="steps to time, after the first")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    if arguments.job:
        job, inputs, device, *rest = arguments.job
        print(json.dumps(JOBS[job](Site(Path(inputs), device), *rest)))
        return
    ratios = {}
    with tempfile.TemporaryDirectory() as inputs:
        site = Site(Path(inputs))
        learner().pretrained.build(site)
        print("case     group  new tokens  side  CPU s/step  wall s/step  peak GiB")
        for name in arguments.cases:
            ratios |= compare(site, name, arguments.steps)
        for tokens in (512, 2048):
            mib = in_fresh_process("loss", site, tokens)["mib"]
            print(f"The loss of {tokens} tokens takes {mib:.0f} MiB, {mib / tokens:.2f} a token.")
    print(json.dumps({"ratios": ratios}))


if __name__ == "__main__":
    main()
