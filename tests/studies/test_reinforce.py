import itertools
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from rltrials.api.component import Site
from rltrials.errors import UserError
from rltrials.integrations.gymnasium.factory import Gymnasium
from rltrials_studies.reinforce import ActionFeatures, LinearPolicy, Reinforce, ReinforceTrainer

PLANS = list(itertools.product((0, 1), repeat=3))
WEIGHTS = np.array([0.3, -0.5, 1.0, 0.2, -0.7, 0.4])


def payoff(actions):
    """The reward for the last action. Later ones depend on the first, as credit must."""
    return [1.0 - actions[0], 0.5 * actions[-1], 2.0 * (actions[0] == actions[-1])][
        len(actions) - 1
    ]


class Bandit(gymnasium.Env):
    """Three choices between two arms, each with a weight of its own. A third is never on offer."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(
        options=spaces.Box(0, 1, (3, 6)), action_mask=spaces.MultiBinary(3)
    )

    def reset(self, seed=None):
        self.actions = []
        return self.observe(), {}

    def step(self, action):
        assert action in (0, 1)
        self.actions.append(action)
        return self.observe(), payoff(self.actions), len(self.actions) == 3, False, {}

    def observe(self):
        return {"options": np.eye(3, 6, 2 * len(self.actions)), "action_mask": np.array([1, 1, 0])}


def chance(weights, plan):
    odds = np.exp(weights).reshape(3, 2)
    return np.prod(odds[range(3), plan] / odds.sum(axis=1))


def expected_return(weights):
    return sum(chance(weights, p) * sum(payoff(p[:n]) for n in (1, 2, 3)) for p in PLANS)


def exact_gradient():
    steps = np.eye(6) * 1e-5
    return (
        np.array([expected_return(WEIGHTS + h) - expected_return(WEIGHTS - h) for h in steps])
        / 2e-5
    )


def bandit_trainer(seed=0, **settings):
    return ReinforceTrainer(Reinforce(**settings), Bandit(), seed)


@pytest.mark.parametrize("baselines", [[0.0, 0.0, 0.0], [5.0, -2.0, 0.7]])
def test_the_expected_update_is_the_exact_gradient_whatever_the_baseline(baselines):
    expected = np.zeros(6)
    for plan in PLANS:
        trainer = bandit_trainer(learning_rate=1)
        trainer.weights, trainer.baselines = WEIGHTS.copy(), list(baselines)
        for action in plan:
            trainer._play(action)
        trainer._learn()
        expected += chance(WEIGHTS, plan) * (trainer.weights - WEIGHTS)
    np.testing.assert_allclose(expected, exact_gradient(), atol=1e-8)


def test_sampled_updates_average_to_the_exact_gradient():
    episodes, rate = 4000, 1e-8
    trainer = bandit_trainer(learning_rate=rate, n_steps=3 * episodes)
    trainer.weights = WEIGHTS.copy()
    row = trainer.update()
    mean = (trainer.weights - WEIGHTS) / (rate * episodes)
    np.testing.assert_allclose(mean, exact_gradient(), atol=0.025)
    assert row == {
        "episodes": episodes,
        "return": pytest.approx(expected_return(WEIGHTS), abs=0.05),
    }


def test_the_baseline_is_a_moving_average_of_returns_to_go():
    trainer = bandit_trainer(baseline_decay=0.75)
    trainer.baselines = [1.0, 1.0, 1.0]
    for action in (0, 1, 0):
        trainer._play(action)
    trainer._learn()
    assert trainer.baselines == [0.75 + 0.25 * to_go for to_go in (3.5, 2.5, 2.0)]


def test_it_finds_the_best_plan_and_at_rate_zero_stays_uniform():
    learning, frozen = (bandit_trainer(learning_rate=rate, n_steps=1500) for rate in (0.1, 0))
    learning.update()
    assert chance(learning.weights, (0, 1, 0)) > 0.8
    assert frozen.update()["return"] == pytest.approx(expected_return(np.zeros(6)), abs=0.15)
    assert not frozen.weights.any()


def test_greedy_play_draws_among_ties_by_each_episodes_seed():
    env = Bandit()
    observation, _ = env.reset()

    def choices(weights, greedy):
        policy = LinearPolicy(ActionFeatures(env), weights, greedy)
        policy.begin(range(40))
        return policy.act(range(40), [observation] * 40)

    assert set(choices(np.zeros(6), True)) == set(choices(WEIGHTS, False)) == {0, 1}
    assert choices(np.zeros(6), True) == choices(np.zeros(6), True)
    assert set(choices(WEIGHTS, True)) == {0}


def test_a_run_resumed_mid_episode_is_the_unbroken_run(tmp_path):
    def start(seed=5, n_steps=37):
        learner = Reinforce(learning_rate=0.01, n_steps=n_steps)
        return learner.trainer(
            Gymnasium(kind="gymnasium", id="CartPole-v1"), Site(tmp_path), seed, 0
        )

    whole, resumed, at_once, other = start(), start(), start(n_steps=6 * 37), start(seed=6)
    for _ in range(3):
        whole.update()
    assert whole._episode and whole.weights.any()
    resumed.restore(whole.state())
    assert [whole.update() for _ in range(3)] == [resumed.update() for _ in range(3)]
    at_once.update()
    assert whole.state() == resumed.state() == at_once.state() != other.state()


def test_continuous_actions_are_refused_before_training(tmp_path):
    with pytest.raises(UserError, match="needs Discrete actions"):
        Reinforce().check(Gymnasium(kind="gymnasium", id="Pendulum-v1"), Site(tmp_path))


def test_training_needs_no_torch():
    script = (
        "import sys, rltrials_studies.reinforce, rltrials_studies.codereview.env\n"
        "assert not {'torch', 'scipy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
