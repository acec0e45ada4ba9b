"""The table of mean rewards: what it tells apart, what it learns, and what it refuses."""

from collections import Counter
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

from rltrials.api.component import Site
from rltrials.api.environment import evaluation_seeds
from rltrials.api.episodes import play
from rltrials.api.text import Prompt, TextEnv
from rltrials.errors import UserError
from rltrials_studies.boardsim.factory import BoardSim
from rltrials_studies.table import SNAPSHOT, RewardTable, TableLearner, TablePolicy, TableTrainer

SITE = Site(Path("unused"))
BOARDSIM = BoardSim(kind="boardsim", prompt="choice", probe=False, held_out_wordings=True)


def asking(question, *words):
    return Prompt(f"{question} Options: {', '.join(words)}", choices=[f" {it}" for it in words])


def train(trainer, steps, folder):
    rows = [trainer.update() for _ in range(steps)]
    trainer.snapshot(folder)
    return rows, (folder / SNAPSHOT).read_text()


def test_the_best_choice_has_the_highest_mean_in_any_order():
    table = RewardTable(rewards={})
    for choice, reward in [(" go", 3), (" go", 3), (" go", 0), (" go on", 2.5)]:
        table.add(asking("Well?", "go", "go on"), choice, reward)
    assert table.best(asking("Well?", "go on", "go")) == [" go on"]


@pytest.mark.parametrize(
    "other", [asking("Is 3 above 2?", "yes", "no"), asking("Is 2 above 3?", "maybe", "no")]
)
def test_a_new_prompt_gets_a_random_choice(other):
    table, generator = RewardTable(rewards={}), np.random.default_rng(0)
    table.add(asking("Is 2 above 3?", "yes", "no"), " no", 1)
    answers = Counter(TablePolicy(table).choose(other, generator).text for _ in range(200))
    assert [answers[choice] for choice in other.choices] == pytest.approx([100, 100], abs=25)


def test_it_learns_boardsim_but_only_as_worded(tmp_path):
    learner = TableLearner(kind="table")
    train(learner.trainer(BOARDSIM, SITE, seed=3000, steps=100), 100, tmp_path)
    policy = learner.policy(BOARDSIM, SITE, tmp_path, greedy=True, final=True)
    episodes = play([BOARDSIM.make(SITE, "boardsim")], policy, evaluation_seeds(0, 60), agent=1)
    assert fmean(it.metrics["profitability"] for it in episodes) > 60
    assert fmean(it.metrics["held_out_profitability"] for it in episodes) < 46


def test_a_resumed_run_ends_with_the_same_table(tmp_path):
    unbroken, resumed = (TableTrainer(BOARDSIM.make(SITE), seed) for seed in (1, 2))
    train(unbroken, 13, tmp_path)
    resumed.restore(unbroken.state())
    assert train(resumed, 20, tmp_path) == train(unbroken, 20, tmp_path)


@pytest.mark.parametrize("prompt", [Prompt("Why?"), Prompt("?", choices=["a"], paid_later=True)])
def test_free_text_and_late_rewards_are_refused(prompt):
    class Asks(TextEnv):
        def reset(self, *, seed=None, options=None):
            return prompt, {}

    with pytest.raises(UserError, match="Use grpo"):
        TableTrainer(Asks(), seed=1)
