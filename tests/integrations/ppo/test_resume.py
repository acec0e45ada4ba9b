import io
import pickle
import pickletools
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from oracles import Spaces, oracle
from ppo_cases import NORMALIZED, TREATED, Counter, gym, learner, running, weights

from rltrials.errors import UserError
from rltrials.migration.pickles import old_classes
from rltrials_studies.gameboy.factory import GameBoy

pytestmark = pytest.mark.slow

EVERYTHING = {"schedule": "linear", **NORMALIZED}
CASES = {
    "ppo": (learner("ppo", **EVERYTHING), gym()),
    "a2c, continuous": (learner("a2c", **EVERYTHING), gym("Pendulum-v1", max_episode_steps=20)),
    "stock": (learner(implementation="stock", **EVERYTHING), gym()),
    "an episode ends at the stop": (learner(), gym("Pendulum-v1", max_episode_steps=16)),
    **{
        name: (learner(**EVERYTHING), GameBoy(observation=name, max_steps=20))
        for name in ("pixel", "symbolic", "hybrid")
    },
    "treated": (learner(match_size=True, rnd_coef=1, **EVERYTHING), TREATED),
    "treated, mlp": (learner(match_size=True, rnd_coef=1, core="mlp", **EVERYTHING), TREATED),
}
GO_ON = """
import pickle, sys
from ppo_cases import running, weights
site, stopped = pickle.load(sys.stdin.buffer)
ends = {}
for name, (settings, environment, state) in stopped.items():
    with running(settings, environment, site) as trainer:
        trainer.restore(state)
        ends[name] = [trainer.update() for _ in range(2)], weights(trainer)
pickle.dump(ends, sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def resumed(site):
    """The end of each case, stopped after one update and continued in another process."""
    stopped = {}
    for name, case in CASES.items():
        with running(*case, site) as trainer:
            trainer.update()
            stopped[name] = (*case, trainer.state())
    output = subprocess.check_output(
        [sys.executable, "-c", GO_ON],
        input=pickle.dumps((site, stopped)),
        cwd=Path(__file__).parent,
    )
    return pickle.loads(output)


@pytest.mark.parametrize("name", CASES)
def test_a_resumed_run_ends_with_the_very_same_weights(site, resumed, name):
    with running(*CASES[name], site) as trainer:
        rows = [trainer.update() for _ in range(3)]
        assert resumed[name][0] == rows[1:]
        assert np.array_equal(resumed[name][1], weights(trainer))


def test_saving_and_evaluating_leave_training_undisturbed(site, tmp_path):
    settings, game = CASES["hybrid"]
    with running(settings, game, site) as trainer:
        expected = [trainer.update() for _ in range(2)]
    with running(settings, game, site) as trainer:
        trainer.update()
        trainer.state()
        trainer.snapshot(tmp_path)
        settings.policy(game, site, tmp_path, greedy=False, final=True)
        assert trainer.update() == expected[1]


def test_a_run_goes_on_with_another_number_of_workers(site):
    settings, game = CASES["treated"]
    with running(settings, game, replace(site, threads=2)) as trainer:
        trainer.update()
        state = trainer.state()
        expected, expected_weights = trainer.update(), weights(trainer)
    with running(settings, game, replace(site, threads=3)) as trainer:
        trainer.restore(state)
        assert trainer.update() == expected
        assert np.array_equal(weights(trainer), expected_weights)


def test_episodes_that_cannot_be_saved_restart_with_a_warning(site, caplog):
    with running(learner(), Counter(), site) as trainer:
        first = trainer.update()
        state = trainer.state()
    with running(learner(), Counter(), site) as trainer:
        trainer.restore(state)
        row = trainer.update()
    assert "episodes restart at step 48" in caplog.text
    assert (row["return"], row["length"]) == (10, 5)
    assert row["seed"] != first["seed"]


def test_a_state_names_none_of_our_classes(site):
    with running(*CASES["treated"], site) as trainer:
        trainer.update()
        operations = pickletools.genops(trainer.state())
    words = {word.split(".")[0] for _, word, _ in operations if isinstance(word, str)}
    assert "numpy" in words
    assert not words & {"rltrials", "stable_baselines3", "sb3_contrib"}


def test_a_state_from_a_later_release_is_refused(site):
    with running(learner(), gym(), site) as trainer, pytest.raises(UserError, match="format 99"):
        trainer.restore(pickle.dumps({"format": 99}))


@pytest.mark.parametrize("kind", ["ppo", "a2c", "recurrent_ppo"])
def test_the_librarys_state_in_an_earlier_releases_checkpoint_keeps_its_meaning(site, kind):
    """tests/release resumes real ones. Here each number must arrive under its own name."""
    with running(learner(kind), gym("Pendulum-v1"), site) as run:
        model = oracle(run, Spaces(run)).learn(2 * run.settings.stride)
        policy, memory = model.policy, getattr(model, "_last_lstm_states", None)
        released = {
            "steps": model.num_timesteps,
            "weights": policy.state_dict(),
            "optimizer": policy.optimizer.state_dict(),
            "normalization": {"moments": {}, "returns": [0.0] * 3},
            "environments": run.pool.state(),
            "observations": model._last_obs,
            "episode_starts": model._last_episode_starts,
            "generators": {"cpu": torch.get_rng_state()},
            **({"lstm": [list(pair) for pair in memory]} if memory else {}),
        }
        torch.save(released, file := io.BytesIO())
        with old_classes():
            run.restore(file.getvalue())
        ours = pickle.loads(run.state())
        run.update()
    for name, weight in policy.named_parameters():
        kept = policy.optimizer.state[weight]
        assert ours["gradient_steps"] == kept["step"]
        assert np.array_equal(ours["weights"][name], weight.detach())
        assert np.array_equal(ours["squares"][name], kept.get("square_avg", kept.get("exp_avg_sq")))
        assert np.array_equal(ours["means"][name], kept.get("exp_avg", torch.zeros_like(weight)))
    if memory:
        assert np.array_equal(ours["memory"][1, 0], memory.vf[0][0])
