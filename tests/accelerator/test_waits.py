"""How often each inner loop waits for the device, and how often it sends data either way.

Each count is the difference between a short loop and a longer one, for each turn that it adds.
"""

from contextlib import closing

import numpy as np
import pytest
import torch

from rltrials.api.learner import BatchMember
from rltrials.api.text import Prompt
from rltrials.integrations.llm import loading
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.sampling import Sampler
from rltrials.jobs.train import prepare

pytestmark = pytest.mark.accelerator

ROLLOUT = {"n_envs": 2, "n_steps": 4, "batch_size": 8, "n_epochs": 1}
TASKS = {"ppo": "CartPole-v1", "recurrent_ppo": "tasks:Lights"}
PROMPTS = [Prompt("Hello."), Prompt("A longer question?", "Be brief."), Prompt("Hello.")]


def hold(short, long, turns, waits, transfers):
    found = (long.waits - short.waits) / turns, (long.transfers - short.transfers) / turns
    assert short.waits, "Nothing was computed on the device."
    assert found[0] <= waits and found[1] <= transfers, f"The waits and transfers are {found}."


@pytest.fixture
def arm_on(jobs):
    """The lab's one arm, and a site that has its inputs."""

    def make(device):
        study = jobs("results").study()
        for key in study.grid.recipes():
            prepare(study, key)
        return next(iter(study.grid.runs.values())).arm, study.site(device)

    return make


@pytest.fixture
def one_update(arm_on, device, counting):
    """Counts the second update of the lab's learner."""

    def count(seeds=1):
        arm, site = arm_on(device)
        members = [BatchMember(arm.learner, arm.environment, it, 999) for it in range(seeds)]
        with closing(arm.learner.batch_trainer(members, site)) as trainer:
            rows = trainer.update(range(seeds))
            with counting() as counted:
                rows += trainer.update(range(seeds))
        assert all(isinstance(row, dict) for row in rows), rows
        return counted

    return count


def test_waits_are_counted(device, counting):
    with counting() as counted:
        (torch.ones(3).to(device) * 2).sum().item()
    assert counted.waits == 2


@pytest.mark.parametrize(
    ("kind", "longer", "turns", "waits", "transfers"),
    [
        pytest.param("ppo", {"seeds": 3}, 2, 0, 0, id="stacked-run"),
        pytest.param("ppo", {"n_steps": 8, "batch_size": 16}, 4, 0, 0, id="stacked-step"),
        pytest.param("ppo", {"batch_size": 2}, 3, 0, 0, id="stacked-minibatch"),
        pytest.param("ppo", {"n_epochs": 3}, 2, 3, 3, id="stacked-epoch"),
        pytest.param("recurrent_ppo", {"n_steps": 8, "batch_size": 16}, 4, 5, 5, id="lstm-step"),
        pytest.param("recurrent_ppo", {"n_epochs": 3}, 2, 8, 8, id="lstm-epoch"),
        pytest.param("recurrent_ppo", {"batch_size": 4}, 1, 6, 6, id="lstm-minibatch"),
    ],
)
def test_ppo(kind, longer, turns, waits, transfers, lab, one_update):
    def count(seeds=1, **changes):
        environment = {"kind": "gymnasium", "id": TASKS[kind], "max_episode_steps": 99}
        lab.write_one_run(environment=environment, learner={"kind": kind, **ROLLOUT, **changes})
        return one_update(seeds)

    hold(count(), count(**longer), turns, waits, transfers)


def test_sb3_waits_no_more_for_having_begun_on_the_cpu(lab, jobs, device, counting):
    """Adam reads its count of steps for each weight, so that must stay on the host."""
    options = {"n_steps": 4, "batch_size": 4, "n_epochs": 2, "policy_kwargs": {"net_arch": []}}
    counts = {}
    for first, budget in (("cpu", 8), ("cpu", 12), (device, 8), (device, 12)):
        learner = {"kind": "sb3", "algorithm": "PPO", "options": options}
        lab.write_one_run(learner=learner, budget=budget, snapshots=1)
        (own := jobs(f"{first}-{budget}")).train(first, until=lambda: True)
        with counting() as counts[first, budget]:
            own.train(device)
    short, long = counts[device, 8], counts[device, 12]
    hold(short, long, turns=1, waits=60, transfers=60)  # The library's own, for a whole update.
    hold(counts["cpu", 8], counts["cpu", 12], turns=1, waits=long.waits - short.waits, transfers=60)


def test_grpo_for_each_answer(write_text, one_update):
    counts = []
    for size in (2, 4):
        write_text(kind="grpo", group_size=size, max_new_tokens=1, kl_coef=0.1, iterations=2)
        counts.append(one_update())
    hold(*counts, turns=2, waits=3, transfers=3)


@pytest.mark.parametrize("sampled", [False, True], ids=["greedy", "sampled"])
@pytest.mark.parametrize(("architecture", "waits"), [("llama", 1), ("gpt2", 2)])
def test_the_sampler_for_each_token(
    architecture, waits, sampled, write_text, model_folder, arm_on, device, counting
):
    """With the prefix tree, and with the padded pass."""
    model = str(model_folder(architecture, layers=1))
    write_text(kind="grpo", model=model, top_p=0.9)

    def written(device, *lengths):
        arm, site = arm_on(device)
        for tokens in lengths:
            settings = arm.learner.model_copy(update={"max_new_tokens": tokens})
            model, chat = loading.load(settings, site)
            chat.ends = ()
            completions = [
                Completion(chat, chat.tokenize(it), np.random.default_rng(n) if sampled else None)
                for n, it in enumerate(PROMPTS)
            ]
            with counting() as counted:
                Sampler(model, settings).write(completions)
            yield counted
        yield [it.tokens for it in completions]

    short, long, tokens = written(device, 5, 10)
    hold(short, long, turns=5, waits=waits, transfers=waits + sampled)
    assert long.largest < 256, "A row of the vocabulary has crossed."
    assert tokens == [*written("cpu", 10)][-1]
