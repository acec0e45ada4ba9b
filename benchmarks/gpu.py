"""Stacked PPO beside Stable-Baselines3, and GRPO beside TRL, on this machine's GPU, in wall time.

It takes the first CUDA device, or else MPS, or else the CPU, and needs no network. PPO is the whole
study of many_seeds.py, which may use all cores, beside a bare loop over one seed after another.
Both are also timed on the CPU, which may well be faster.
GRPO is the step of grpo.py, with random weights in the shape of Qwen2.5-0.5B, in bf16 on CUDA.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import grpo
import many_seeds
import sampling
import torch

from rltrials.api.component import Site
from rltrials.jobs.devices import claim_device, visible_gpus

QWEN = {
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_hidden_layers": 24,
    "num_attention_heads": 14,
    "head_dim": 64,
    "initializer_range": 0.02,
    "tie_word_embeddings": True,
}
TEMPLATE = "{% for it in messages %}{{ it.role }}: {{ it.content }}<end>{% endfor %}assistant: "
TINY = {"seeds": 2, "steps": 1, "peer_seeds": 2, "group": 2, "tokens": 4, "updates": 1}


def time_ppo(folder: Path, device: str, given: argparse.Namespace) -> float:
    case = many_seeds.CASES[given.case]._replace(seeds=given.seeds)
    steps = math.ceil(given.steps / many_seeds.ROLLOUT) * many_seeds.ROLLOUT
    folder.mkdir()
    peer = (sys.executable, "stable_baselines3", case, steps, given.peer_seeds, device)
    theirs = many_seeds.loop(folder, *peer).wall_seconds
    ours = many_seeds.study(folder, case, steps, device)[0].wall_seconds
    work = f"PPO, {case.seeds} seeds of {steps:,} steps"
    print(f"| {work} | {device} | {ours:.1f} | {theirs:.1f} |", flush=True)
    return theirs / ours


def time_grpo(folder: Path, device: str, given: argparse.Namespace) -> float:
    vocabulary, shape = (512, {}) if given.tiny else (grpo.QWEN_VOCABULARY, QWEN)
    words = vocabulary - sampling.BYTE_TOKENS  # Answers must differ as text, or none is trained on.
    sampling.save_tokenizer(model := folder / "model", words, chat_template=TEMPLATE)
    sampling.save_model(model, "llama", vocabulary, **shape)
    precision = "bf16" if device == "cuda" else "fp32"
    case = grpo.Case("", given.group, given.tokens, False, folder=str(model), precision=precision)
    case.learner().pretrained.build(site := Site(folder / "inputs", device))
    costs = [grpo.in_fresh_process("steps", site, it, case, given.updates) for it in grpo.SIDES]
    # On a Mac, the memory of a process says nothing of what its GPU holds.
    cells = [
        f"{it['wall']:.2f}" if device == "mps" else f"{it['wall']:.2f} in {it['gib']:.1f} GiB"
        for it in costs
    ]
    work = f"GRPO, a step of {case.group} answers of {case.new_tokens} tokens"
    print(f"| {work} | {device} | {' | '.join(cells)} |", flush=True)
    return costs[1]["wall"] / costs[0]["wall"]


def main() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = first = "".join(visible_gpus()[:1])
    found = "cuda" if first else "mps" if torch.backends.mps.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda", "mps"], default=found)
    parser.add_argument("--only", choices=["ppo", "grpo"])
    parser.add_argument("--case", choices=many_seeds.CASES, default="wide")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--steps", type=int, default=20_000, help="of each seed of PPO")
    parser.add_argument("--peer-seeds", type=int, default=2, help="how many SB3 is timed on")
    parser.add_argument("--group", type=int, default=16, help="answers in a step of GRPO")
    parser.add_argument("--tokens", type=int, default=256, help="in each answer")
    parser.add_argument("--updates", type=int, default=3, help="steps to time, after the first")
    parser.add_argument("--tiny", action="store_true", help="only show that it runs")
    given, ratios = parser.parse_args(), {}
    if given.tiny:
        vars(given).update(TINY)
    if given.only != "ppo" and not find_spec("trl"):
        parser.error("Install the extra `trl`, or give `--only ppo`.")
    name = claim_device(given.device, deterministic=False) or "the CPU"
    print(f"Wall seconds on {name}, with torch {torch.__version__}.\n")
    print("| Work | Device | Ours | SB3 or TRL |\n|---|---|--:|--:|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for device in dict.fromkeys([given.device, "cpu"] if given.only != "grpo" else []):
            ratios[f"ppo_vs_sb3_{device}"] = time_ppo(Path(scratch, device), device, given)
        if given.only != "ppo":
            ratios[f"grpo_vs_trl_{given.device}"] = time_grpo(Path(scratch), given.device, given)
    print(json.dumps({"ratios": {key: round(it, 2) for key, it in ratios.items()}}))


if __name__ == "__main__":
    main()
