"""One GRPO step, ours beside TRL's GRPOTrainer, on one CPU thread.

Both train the same LoRA adapter of SmolLM2-135M-Instruct in fp32, without checkpointing, on the
same 350 prompt tokens. Neither may stop early, so every answer has the full length. Each side runs
in a fresh process, and its first step is discarded. TRL needs about 11 GB of memory.
"""

import argparse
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
from typing import Any

from rltrials.api.component import Site
from rltrials.api.text import Answer, Prompt, TextEnv
from rltrials.learners.llm.grpo.factory import GRPO

PROMPT_TOKENS = 350
SHAPES = {"": (8, 32), "_group4_80_tokens": (4, 80)}
"""Group size and new tokens, by the ending of their ratios' names."""


def learner(group: int = 8, tokens: int = 32) -> GRPO:
    return GRPO(
        kind="grpo",
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        revision="12fd25f77366fa6b3b4b768ec3050bf629380bac",
        group_size=group,
        max_new_tokens=tokens,
    )


def reward(text: str) -> float:
    """Different for almost any two answers, so that no group is flat and skipped."""
    return zlib.crc32(text.encode()) / 2**32


class OneQuestion(TextEnv):
    def __init__(self, prompt: Prompt) -> None:
        self._prompt = prompt

    def reset(self, **_: Any) -> tuple[Prompt, dict[str, Any]]:
        return self._prompt, {}

    def step(self, action: Answer) -> tuple[Prompt, float, bool, bool, dict[str, Any]]:
        return self._prompt, reward(action.text), True, False, {}

    def branch(self) -> "OneQuestion":
        return self

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> Prompt:
        return self._prompt


def long_chat(folder: Path) -> list[dict[str, str]]:
    """A chat that is PROMPT_TOKENS long in the model's template."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    words = ("Write a long story about a firm that makes clocks and grows fast " * 40).split()
    for count in range(len(words)):
        chat = [{"role": "user", "content": " ".join(words[: count + 1])}]
        encoded = tokenizer.apply_chat_template(chat, add_generation_prompt=True)
        if len(encoded["input_ids"]) == PROMPT_TOKENS:
            return chat
    raise ValueError(f"No prompt has exactly {PROMPT_TOKENS} tokens.")


def run_ours(settings: GRPO, site: Site, steps: int, step_done: Callable[[], None]) -> None:
    from rltrials.learners.llm.grpo.trainer import GRPOTrainer

    (turn,) = long_chat(settings.pretrained.fetched(site))
    trainer = GRPOTrainer(settings, OneQuestion(Prompt(turn["content"])), site, 0, steps)
    trainer.chat.ends = ()
    for _ in range(steps):
        row = trainer.update()
        step_done()
        assert row["answer_tokens"] == settings.max_new_tokens and row["gradient_norm"] > 0


def run_trl(settings: GRPO, site: Site, steps: int, step_done: Callable[[], None]) -> None:
    import datasets
    import peft
    import torch
    import transformers
    import trl

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            step_done()

    def rewards(completions: list[Any], completion_ids: list[list[int]], **_: Any) -> list[float]:
        assert {len(ids) for ids in completion_ids} == {settings.max_new_tokens}
        return [reward(completion[0]["content"]) for completion in completions]

    folder = settings.pretrained.fetched(site)
    trl.GRPOTrainer(
        transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32),
        reward_funcs=rewards,
        train_dataset=datasets.Dataset.from_dict({"prompt": [long_chat(folder)] * steps}),
        peft_config=peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=settings.lora_rank,
            lora_alpha=settings.lora_alpha,
            target_modules="all-linear",
        ),
        args=trl.GRPOConfig(
            str(site.inputs / "trl"),
            num_generations=settings.group_size,
            per_device_train_batch_size=settings.group_size,
            max_completion_length=settings.max_new_tokens,
            generation_kwargs={"min_new_tokens": settings.max_new_tokens},
            learning_rate=settings.learning_rate,
            max_steps=steps,
            bf16=False,  # On by default, and several times slower on a CPU without it.
            gradient_checkpointing=False,
            use_cpu=True,
            save_strategy="no",
            report_to="none",
        ),
        callbacks=[Clock()],
    ).train()


SIDES = {"ours": run_ours, "trl": run_trl}


def measure(side: str, settings: GRPO, site: Site, steps: int) -> dict[str, float]:
    clocks: list[tuple[float, float]] = []
    SIDES[side](
        settings, site, 1 + steps, lambda: clocks.append((time.process_time(), time.time()))
    )
    cpu, wall = ((last - first) / steps for first, last in zip(clocks[0], clocks[-1], strict=True))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"cpu": cpu, "wall": wall, "gib": peak / 2 ** (30 if sys.platform == "darwin" else 20)}


def in_fresh_process(side: str, shape: tuple[int, int], site: Site, steps: int) -> dict[str, float]:
    job = json.dumps([side, shape, str(site.inputs)])
    done = subprocess.run(
        [sys.executable, __file__, "--steps", str(steps), "--job", job],
        env={**os.environ, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{done.stderr}\nThe side {side!r} ended with status {done.returncode}.")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1, help="steps to time, after the first")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    if arguments.job:
        side, shape, inputs = arguments.job
        print(json.dumps(measure(side, learner(*shape), Site(Path(inputs)), arguments.steps)))
        return
    ratios = {}
    with tempfile.TemporaryDirectory() as inputs:
        site = Site(Path(inputs))
        learner().pretrained.build(site)
        print("group  new tokens  side  CPU s/step  wall s/step  peak GiB")
        for name, (group, tokens) in SHAPES.items():
            costs = {}
            for side in SIDES:
                cost = costs[side] = in_fresh_process(side, (group, tokens), site, arguments.steps)
                figures = f"{cost['cpu']:10.1f}  {cost['wall']:11.1f}  {cost['gib']:8.1f}"
                print(f"{group:5}  {tokens:10}  {side:4}  {figures}", flush=True)
            # By CPU time, which other work on the machine disturbs least.
            ratios[f"step_vs_trl{name}"] = round(costs["trl"]["cpu"] / costs["ours"]["cpu"], 2)
            ratios[f"memory_vs_trl{name}"] = round(costs["trl"]["gib"] / costs["ours"]["gib"], 2)
    print(json.dumps({"ratios": ratios}))


if __name__ == "__main__":
    main()
