"""`python sampling.py FOLDER MODEL...` prints what the sampler does on the simulated device."""

import json
import sys
from pathlib import Path

import numpy as np
import simulated_device

from rltrials.api.component import Site
from rltrials.api.text import Prompt
from rltrials.integrations.llm import loading
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.pretrained import Pretrained
from rltrials.integrations.llm.sampling import Sampler

PROMPTS = [Prompt("Hello."), Prompt("A longer question?", "Be brief."), Prompt("Hello.")]


def written(source, device, tokens, sampled):
    settings = Pretrained(model=source, max_new_tokens=tokens, top_p=0.9)
    settings.pretrained.build(site := Site(Path(sys.argv[1]), device))
    model, chat = loading.load(settings, site)
    chat.ends = ()
    completions = [
        Completion(chat, chat.tokenize(prompt), np.random.default_rng(seed) if sampled else None)
        for seed, prompt in enumerate(PROMPTS)
    ]
    simulated_device.transfers.clear()
    Sampler(model, settings).write(completions)
    return [it.tokens for it in completions], list(simulated_device.transfers)


for source in sys.argv[2:]:
    for sampled in (False, True):
        expected, _ = written(source, "cpu", 20, sampled)
        _, short = written(source, simulated_device.NAME, 10, sampled)
        found, long = written(source, simulated_device.NAME, 20, sampled)
        waits = [sum(it.waits for it in transfers) for transfers in (short, long)]
        row = {"same": found == expected, "waits": (waits[1] - waits[0]) / 10}
        print(json.dumps(row | {"largest": max(it.numbers for it in long[len(short) - 5 :])}))
