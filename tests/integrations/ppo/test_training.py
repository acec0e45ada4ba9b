import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ppo_cases import NORMALIZED, Counter, gym, learner, running, weights

from rltrials.api.environment import BOUNDARY
from rltrials.errors import UserError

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
        assert trainer.steps == 4 * 48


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


@pytest.mark.slow
def test_training_imports_neither_torchs_compiler_nor_stable_baselines3():
    code = (
        "import sys, ppo_cases as c, rltrials.api.component as p\n"
        "for kind in ('recurrent_ppo', 'ppo', 'a2c'):\n"
        "    with c.running(c.learner(kind, rnd_coef=1), c.gym(), p.Site(None)) as run:\n"
        "        run.update()\n"
        "print({'torch._dynamo', 'stable_baselines3', 'pandas'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent)
    assert output == b"set()\n"
