import math
from contextlib import closing

import numpy as np
import pytest
from ppo_cases import NORMALIZED, Counter, gym, learner, running, weights
from stable_baselines3.common.vec_env import VecNormalize

from rltrials.api.environment import BOUNDARY
from rltrials.errors import UserError
from rltrials.integrations.control.vec_env import TrainingEnvs
from rltrials.integrations.ppo.spaces import SpaceAdapter
from rltrials.integrations.ppo.vec_wrappers import Normalizer

KINDS = ["ppo", "recurrent_ppo", "a2c"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_it_learns_to_balance_the_pole(site, kind):
    settings = learner(kind, n_envs=8, n_steps=12, learning_rate=1e-3, gamma=0.95, **NORMALIZED)
    with running(settings, gym(), site, updates=70) as trainer:
        rows = [trainer.update() for _ in range(70)]
    assert all(type(value) is float and math.isfinite(value) for r in rows for value in r.values())
    late = [row["return"] for row in rows[-25:] if "return" in row]
    assert np.mean(late) > 50  # Random play scores 22.


def test_the_seed_decides_the_run(site):
    def train(seed):
        with running(learner(), gym(), site, seed) as trainer:
            trainer.update()
            return weights(trainer)

    assert np.array_equal(train(2**40), train(2**40))
    assert not np.array_equal(train(1), train(2))


@pytest.mark.parametrize(("schedule", "rates"), [("constant", [4] * 4), ("linear", [4, 3, 2, 1])])
def test_the_rate_follows_the_budget(site, schedule, rates):
    with running(learner(learning_rate=4e-4, schedule=schedule), gym(), site) as trainer:
        for rate in rates:
            assert trainer.update()["learning_rate"] == pytest.approx(rate * 1e-4)
            assert trainer.model.policy.optimizer.param_groups[0]["lr"] == pytest.approx(
                rate * 1e-4
            )
        assert trainer.model.num_timesteps == 4 * 48


def test_a_row_holds_the_raw_means_of_the_episodes_that_ended(site):
    with running(learner("a2c", n_steps=4, **NORMALIZED), Counter(), site) as trainer:
        assert "return" not in trainer.update()
    with running(learner(**NORMALIZED), Counter(), site) as trainer:
        row = trainer.update()
    assert (row["return"], row["length"], row["second_only"]) == (10, 5, 7)
    assert 0 < row["seed"] < BOUNDARY
    assert "never" not in row


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("fault", "message"), [("huge", "diverged at step 48: .*value_loss is"), ("nan", "a reward")]
)
@pytest.mark.filterwarnings("error")
def test_numbers_that_are_not_finite_stop_the_run(site, kind, fault, message):
    with (
        running(learner(kind), Counter(fault=fault), site) as trainer,
        pytest.raises(UserError, match=message),
    ):
        trainer.update()


def test_normalization_is_that_of_stable_baselines3(site):
    def pool():
        seeds = np.random.SeedSequence(0).spawn(3)
        return TrainingEnvs(gym(max_episode_steps=12), site, seeds, SpaceAdapter)

    ours = Normalizer(pool(), learner(gamma=0.9, **NORMALIZED))
    with closing(ours), closing(VecNormalize(pool(), gamma=0.9)) as theirs:
        assert ours.reset()["vector"] == pytest.approx(theirs.reset()["vector"], abs=1e-4)
        for actions in np.random.default_rng(0).integers(2, size=(40, 3)):
            got, expected = ours.step(actions), theirs.step(actions)
            assert got[0]["vector"] == pytest.approx(expected[0]["vector"], abs=1e-4)
            assert got[1] == pytest.approx(expected[1], abs=1e-4)
            for index in np.flatnonzero(expected[2]):
                last = [
                    step[3][index]["terminal_observation"]["vector"] for step in (got, expected)
                ]
                assert last[0] == pytest.approx(last[1], abs=1e-4)
