import math
from dataclasses import replace
from typing import ClassVar

import gymnasium
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rltrials.api.baselines import RandomPolicy
from rltrials.api.component import Site
from rltrials.api.environment import BOUNDARY, Environment, Metric, evaluation_seeds
from rltrials.api.episodes import play
from rltrials.errors import UserError
from rltrials.jobs.evaluator import Evaluator
from rltrials.plan.arms import Arm
from rltrials.plan.model import Evaluation
from rltrials.study.runs import Run


class CoinEnv(gymnasium.Env):
    """One step. An even seed reaches the goal at step 10; an odd one never does."""

    def __init__(self, reward):
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        self.even = seed % 2 == 0
        return 0, {}

    def step(self, action):
        metrics = {"steps_to_goal": 10 if self.even else None, "mood": 3 if self.even else None}
        return 0, self.reward, True, False, {"metrics": metrics}


class Coin(Environment):
    interface: ClassVar = "control"
    reward: str = "1"

    def metrics(self):
        return {"steps_to_goal": Metric("Steps", censored_at=100), "mood": Metric("Mood")}

    def make(self, site, task=None):
        return CoinEnv(float(self.reward))

    def baseline(self, name, site):
        return RandomPolicy(gymnasium.spaces.Discrete(1))


def evaluate(run, **settings):
    (entry,) = Evaluator(run, Evaluation(**settings), Site(None)).evaluate(0, None)
    return entry


def coin(**settings):
    return Run(Arm("random", Coin(kind="coin", **settings), None), 1, None)


def test_an_event_that_never_came_is_censored_and_not_zero(caplog):
    entry = evaluate(coin(), episodes=40)
    assert entry.scores == {
        **{"steps_to_goal": 55, "steps_to_goal_reached": 0.5, "mood": 3},
        **{"return": 1, "length": 1},
    }
    assert {episode.metrics["steps_to_goal"] for episode in entry.episodes} == {10, None}
    assert entry.distinct_episodes == 1
    assert "All 40 evaluation episodes were the same" in caplog.text


def test_a_nan_stops_the_evaluation():
    with pytest.raises(UserError, match=f"return = {math.nan}"):
        evaluate(coin(reward="nan"))


def test_the_seeds_decide_the_episodes(lab):
    run = next(run for run in lab.grid().runs.values() if run.arm.name == "random")
    first = evaluate(run, seed=10)
    assert first.distinct_episodes == 20
    assert evaluate(run, seed=10) == first
    assert evaluate(run, seed=20).scores != first.scores
    other_agent = evaluate(replace(run, seed=2), seed=10)
    assert other_agent.scores != first.scores
    assert [e.seed for e in other_agent.episodes] == [e.seed for e in first.episodes]


def test_episodes_do_not_depend_on_how_many_play_at_once():
    def returns(batch):
        envs = [gymnasium.make("CartPole-v1") for _ in range(batch)]
        episodes = play(envs, RandomPolicy(envs[0].action_space), range(7), agent=1)
        return [episode.metrics["return"] for episode in episodes]

    assert returns(1) == returns(3) == returns(7)
    assert len(set(returns(1))) > 1


@given(st.integers(0, 2**40), st.integers(1, 200))
def test_evaluation_seeds_are_distinct_and_outside_training(seed, episodes):
    seeds = evaluation_seeds(seed, episodes)
    assert len(set(seeds)) == episodes
    assert all(BOUNDARY <= each < 2 * BOUNDARY for each in seeds)
    assert evaluation_seeds(seed, episodes + 1)[:-1] == seeds
