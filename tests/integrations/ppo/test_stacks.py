"""A run's bits do not depend on its stack, nor on where it was killed."""

import pickle
import random
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from ppo_cases import NORMALIZED, gym, knobs, learner, stacked, weights

from rltrials.api.component import Site
from rltrials.api.learner import BatchMember
from rltrials.api.user_code import located
from rltrials.errors import Diverged, UserError
from rltrials.integrations.ppo.backend import Backend
from rltrials.storage.curves import read_curve
from rltrials_studies.gameboy.factory import GameBoy

SITE = Site(None)
CARELESS = gym("ppo_cases:Careless", max_episode_steps=7)
ENVIRONMENTS = [
    gym(max_episode_steps=11),
    gym("Pendulum-v1", max_episode_steps=6),
    gym("FrozenLake-v1"),
    knobs(),
    knobs(binary=True),
    CARELESS,
]
NUMBERS = {
    "learning_rate": st.sampled_from([1e-3, 2e-2, 1e30]),
    "schedule": st.sampled_from(["constant", "linear"]),
    "gamma": st.sampled_from([0.5, 0.99]),
    "gae_lambda": st.sampled_from([0.3, 1]),
    "ent_coef": st.sampled_from([0, 0.1]),
    "vf_coef": st.sampled_from([0, 0.5]),
    "max_grad_norm": st.sampled_from([0.5, 50]),
}
OF_PPO = {"clip_range": st.sampled_from([0.02, 0.2]), "target_kl": st.sampled_from([None, 1e-3])}


@st.composite
def batches(draw):
    """Runs of any size of network and rollout, with other numbers, seeds and budgets."""
    kind, envs = draw(st.sampled_from(["ppo", "a2c"])), draw(st.integers(1, 9))
    steps, parts = draw(st.integers(1, 12)), draw(st.integers(1, 3))
    shape = {
        "n_envs": envs,
        "n_steps": steps * parts,
        "net_arch": draw(st.lists(st.integers(1, 70), max_size=2)),
        "activation_fn": draw(st.sampled_from(["tanh", "relu"])),
        "vector_encoder": draw(st.sampled_from(["none", "matched"])),
        "channels": [4, 4, 4],
        "features_dim": draw(st.integers(8, 20)),
        "normalize_advantage": envs * steps > 1 and draw(st.booleans()),
        **{key: draw(st.booleans()) for key in NORMALIZED},
        **({"batch_size": envs * steps} if kind == "ppo" else {}),
    }
    bonus = {"rnd_coef": st.sampled_from(draw(st.sampled_from([[0], [0], [0], [0.1, 0.5]])))}
    numbers = st.fixed_dictionaries(NUMBERS | bonus | (OF_PPO if kind == "ppo" else {}))
    environment, members = draw(st.sampled_from(ENVIRONMENTS)), []
    for _ in range(draw(st.integers(2, 5))):
        own = learner(kind, **shape, **draw(numbers))
        seed, updates = draw(st.integers(1, 3)), draw(st.integers(1, 4))
        members.append(BatchMember(own, environment, seed, updates * own.stride))
    return members


class Progress:
    """What is stored of a run."""

    def __init__(self, member):
        self.member, self.rows, self.state, self.end = member, [], None, None


def attempt(runs, updates=99):
    """One job, which is killed after some updates."""
    members = [run.member for run in runs]
    with closing(members[0].learner.batch_trainer(members, SITE)) as trainer:
        for run, live in zip(runs, trainer.runs, strict=True):
            if run.state:
                live.restore(run.state)
        for _ in range(updates):
            going = [index for index, run in enumerate(runs) if run.end is None]
            for index, row in zip(going, trainer.update(going), strict=True):
                run, live = runs[index], trainer.runs[index]
                if isinstance(row, Exception):
                    assert isinstance(row, Diverged), row
                    run.end = str(row)
                    continue
                run.rows.append(row)
                run.state = live.state()
                if live.steps == run.member.budget:
                    run.end = weights(live).tobytes()


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(batches(), st.randoms(use_true_random=True))
def test_any_split_and_any_kills_give_each_run_the_bits_that_it_has_alone(members, chance):
    assert len({it.learner.batched_as(it.environment, SITE).key for it in members}) == 1
    alone, together = ([Progress(member) for member in members] for _ in range(2))
    for run in alone:
        attempt([run])
    while left := [run for run in together if run.end is None]:
        size = chance.randint(min(2, len(left)), len(left))
        attempt(chance.sample(left, size), updates=chance.randint(1, 3))
    for got, expected in zip(together, alone, strict=True):
        assert (got.rows, got.end) == (expected.rows, expected.end)


def test_a_wide_network_too():
    wide = learner("ppo", net_arch=[301, 257], n_envs=5, n_steps=60, batch_size=150, n_epochs=1)
    ends = []
    for seeds in ([1], [2, 3, 1]):
        runs = [Progress(BatchMember(wide, ENVIRONMENTS[1], seed, 300)) for seed in seeds]
        attempt(runs)
        ends.append(runs[-1].end)
    assert ends[0] == ends[1]


def test_global_generators_follow_the_seed_alone_and_not_the_workers():
    def train(site, seed, stir):
        for generator in (random.seed, np.random.seed, torch.manual_seed):
            generator(stir)
        with stacked(CARELESS, site, (learner("ppo"), seed)) as trainer:
            return trainer.update([0])

    assert train(SITE, 1, stir=1) == train(replace(SITE, threads=2), 1, stir=2)
    assert train(SITE, 1, stir=1)[0]["return"] != train(SITE, 2, stir=1)[0]["return"]


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("step", KeyError, "a slip"),
        ("reset", KeyError, "a slip"),
        ("observation", UserError, "an observation that is NaN"),
        ("reward", UserError, "a reward that is NaN"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_an_environments_fault_ends_only_its_own_run(fault, error, message):
    own = learner("ppo", **NORMALIZED)
    with stacked(CARELESS, SITE, (own, 2)) as trainer:
        expected = [*trainer.update([0]), *trainer.update([0])]
    with stacked(CARELESS, SITE, (own, 1), (own, 2)) as trainer:
        trainer.runs[0].pool.envs[1].unwrapped.fault = fault
        failure, row = trainer.update([0, 1])
        assert [row, *trainer.update([1])] == expected
    assert type(failure) is error and message in str(failure)


def test_only_runs_of_one_shape_on_one_environment_share_a_stack(site):
    def key(kind="ppo", environment=ENVIRONMENTS[0], **given):
        batching = learner(kind, **given).batched_as(environment, site)
        return batching and batching.key

    assert key() == key(learning_rate=0.1, gamma=0.5, target_kl=1)
    others = [
        {"n_epochs": 3},
        {"rnd_coef": 0.1},
        {"net_arch": [8]},
        {"environment": gym()},
        NORMALIZED,
        {"kind": "a2c"},
    ]
    assert len({key(), *(key(**given) for given in others)}) == 1 + len(others)
    assert key("recurrent_ppo", core="mlp")
    assert key("recurrent_ppo") is key(environment=GameBoy(observation="pixel")) is None


@pytest.mark.parametrize("kind", ["ppo", "a2c", "recurrent_ppo"])
@pytest.mark.parametrize("environment", ENVIRONMENTS[1:4:2], ids=["box", "multi-discrete"])
def test_the_arithmetic_of_a_gpu_is_the_same_up_to_rounding(monkeypatch, kind, environment):
    """Tensors take the place of arrays there. It resumes what the CPU began."""
    own = learner(kind, ent_coef=0.01, rnd_coef=0.1, learning_rate=1e-4, **NORMALIZED)
    own = own if kind == "a2c" else own.model_copy(update={"target_kl": 1e-6})
    runs = [(own, seed) for seed in ([1] if own.recurrent else [1, 2])]
    going = range(len(runs))
    with stacked(environment, SITE, *runs) as trainer:
        trainer.update(going)
        states = [run.state() for run in trainer.runs]
        expected = trainer.update(going), weights(trainer.runs[-1])
    monkeypatch.setattr(Backend, "xp", torch)
    with stacked(environment, SITE, *runs) as trainer:
        for run, state in zip(trainer.runs, states, strict=True):
            run.restore(state)
        assert isinstance(run.parameters, torch.Tensor)
        assert trainer.update(going) == [
            pytest.approx(it, rel=1e-3, abs=1e-5) for it in expected[0]
        ]
        assert weights(run) == pytest.approx(expected[1], abs=1e-5)
        assert isinstance(pickle.loads(run.state())["means"]["value_net.bias"], np.ndarray)


@pytest.mark.slow
def test_a_study_stacks_its_trials_and_its_arms_and_scores_as_without(lab, new_lab, play_out):
    alone = new_lab()
    tuning = {"trials": 2, "parallel": 2, "budget": 64, "episodes": 1}
    tuning["space"] = {"learning_rate": {"low": 1e-3, "high": 1e-1}}
    arms = {"near": {"learner": {"gamma": 0.5}}, "far": {}}
    for each in (lab, alone):
        each.write(arms=arms, tuning=tuning, hypotheses=[], baselines=[])
    lab.scores("--cores", 1)
    (expected := alone.study()).freeze()

    def curves(grid):
        runs = (*grid.runs.values(), *grid.trials.values())
        return {run.name: read_curve(run.paths.curve) for run in runs}

    assert curves(lab.grid()) == curves(play_out(expected).grid)
    assert [row["batch"] for row in lab.ledger("trial")] == ["4"] * 4
    assert [int(row["batch"]) > 1 for row in lab.ledger()] == [True] * 4


@pytest.mark.parametrize(
    ("line", "stacks"),
    [
        ("Shaped.steps += 1", False),
        ("counts['steps'] += 1", False),
        ("reward += generator.random()", False),
        ("self.steps += 1", True),
        ("counts.setdefault('a cache', 1)", True),
    ],
)
def test_an_environment_with_state_in_its_class_or_module_is_not_stacked(lab, site, line, stacks):
    (lab.folder / "counting.py").write_text("counts = {'steps': 0}")
    (lab.folder / "shaping.py").write_text(
        "import gymnasium, numpy\n"
        "from counting import counts\n"
        "generator = numpy.random.default_rng(0)\n"
        "class Shaped(gymnasium.RewardWrapper):\n"
        "    steps = 0\n"
        "    def reward(self, reward):\n"
        f"        {line}\n"
        "        return reward\n"
    )
    shaped = located(gym(training_wrappers=["shaping:Shaped"]), lab.folder)
    assert bool(learner("ppo").batched_as(shaped, site)) == stacks
