"""A longer budget goes on from a shorter one, or says why it cannot."""

import shutil

import pytest

from rltrials.jobs import summaries
from rltrials.storage import checkpoints
from rltrials.storage.attempts import read_attempts
from rltrials.storage.files import folder_hashes
from rltrials.workflow.retraining import retraining

REINFORCE = {"kind": "reinforce", "n_steps": 16}
PPO = {"kind": "ppo", "n_envs": 2, "n_steps": 8, "batch_size": 16, "n_epochs": 1}
LOCKED = """
import threading
import gymnasium

class Locked(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.lock = threading.Lock()
"""


@pytest.fixture
def short(lab, play_out):
    """Finishes one run of 64 steps."""

    def run(**plan):
        plan = {"learner": REINFORCE, "budget": 64, "snapshots": 4} | plan
        lab.write_one_run(evaluation={"episodes": 1}, **plan)
        return finish(lab, play_out)

    return run


def finish(lab, play_out, **config):
    (study := lab.study(**config)).freeze()
    return [*play_out(study).grid.runs.values()][-1]


def trained(lab):
    return [(a.first_step, a.steps) for a in read_attempts(lab.grid().paths) if a.job == "train"]


def said(lab, **config):
    return " ".join(retraining(lab.study(**config)))


def outcome(run):
    return folder_hashes(run.paths.folder / "snapshots"), run.paths.curve.read_text()


@pytest.mark.parametrize(
    "learner",
    [
        REINFORCE,
        pytest.param(PPO | {"normalize_rewards": True, "rnd_coef": 0.1}, marks=pytest.mark.slow),
        pytest.param(PPO | {"kind": "recurrent_ppo"}, marks=pytest.mark.slow),
    ],
    ids=lambda learner: learner["kind"],
)
def test_doubling_trains_the_second_half_and_gives_a_fresh_runs_weights(
    lab, short, play_out, learner
):
    before = outcome(first := short(learner=learner))
    assert "1 run of slow will go on from" in said(lab, budget=128)
    assert "That is 64 steps" in said(lab, budget=128)
    longer = finish(lab, play_out, budget=128)
    assert trained(lab) == [(0, 64), (64, 64)]
    fresh = finish(lab, play_out, budget=128, results=lab.folder / "fresh")
    assert outcome(longer) == outcome(fresh)
    assert (outcome(first), said(lab), said(lab, budget=128)) == (before, "", "")


def test_it_goes_on_from_the_longest_and_the_report_follows_the_chain(lab, short, play_out):
    shutil.rmtree(short().paths.folder)
    assert "finished folders were deleted" in said(lab)
    for budget in (64, 128, 256):
        finish(lab, play_out, budget=budget)
    assert trained(lab) == [(0, 64), (0, 64), (64, 64), (128, 128)]
    summaries.scores(study := lab.study(budget=256))
    summaries.stats(study)
    went_on, again = study.stats().disclosures
    assert "shorter budget for 1 run" in went_on
    assert "slow seed 1 was trained again" in again


def test_a_kill_while_it_takes_over_loses_nothing(lab, short, play_out, monkeypatch):
    short()

    def killed(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "new_checkpoint", killed)
        finish(lab, play_out, budget=128)
    longer = finish(lab, play_out, budget=128)
    assert trained(lab) == [(0, 64), (None, 0), (64, 64)]
    assert outcome(longer) == outcome(finish(lab, play_out, budget=128, results=lab.folder / "new"))


def test_a_damaged_checkpoint_trains_from_the_start_with_a_warning(lab, short, play_out):
    (short().paths.checkpoints / "64/state").write_text("{}")
    finish(lab, play_out, budget=128)
    last = [attempt for attempt in read_attempts(lab.grid().paths) if attempt.job == "train"][-1]
    assert (last.steps, last.continues) == (128, None)
    assert "is damaged" in last.warnings[0]


def test_the_suggested_number_of_snapshots_lets_it_go_on(lab, short, play_out):
    short(budget=256)
    assert "no snapshot of step 96 (`snapshots: 3` would" in said(lab, budget=384)
    finish(lab, play_out, budget=384, snapshots=3)
    assert trained(lab)[-1] == (256, 128)


@pytest.mark.parametrize(
    ("plan", "deleted", "reason"),
    [
        ({}, "checkpoints", "last checkpoint was deleted"),
        ({}, "snapshots/32", "snapshot of step 32 was deleted"),
        ({"resources": {"keep_checkpoint_mb": 1e-5}}, "", "MB of resources.keep_checkpoint_mb"),
        ({"resources": {"keep_checkpoint_mb": 0}}, "", "was never written"),
        pytest.param(
            {"learner": PPO | {"schedule": "linear"}},
            "",
            "`schedule: linear`",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {
                "learner": PPO,
                "environment": {"kind": "gymnasium", "id": "CartPole-v1", "wrappers": ["l:Locked"]},
            },
            "",
            "its environment cannot be saved",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_it_says_why_it_cannot_go_on(lab, short, play_out, plan, deleted, reason):
    (lab.folder / "l.py").write_text(LOCKED)
    paths = short(**plan).paths
    if deleted:
        shutil.rmtree(paths.folder / deleted)
    else:
        assert not paths.checkpoints.exists()
    sentence = said(lab, budget=128)
    assert "trained again from the start" in sentence
    assert reason in sentence
    finish(lab, play_out, budget=128)
    assert trained(lab)[-1] == (0, 128)


def test_a_learner_of_your_own_must_say_that_it_can(lab, play_out):
    lab.write_dial({"a": {}}, seeds=[1])
    finish(lab, play_out)
    assert "dial:Guess does not say, in `depends_on_budget`" in said(lab, budget=4)


def test_a_warm_start_goes_on_only_while_its_source_stays(lab, short, play_out):
    short(arms={"slow": {}, "warm": {"start_from": "slow"}})
    assert "of warm will be trained again" in said(lab, budget=128)
    assert "the run that they start from" in said(lab, arms={"slow": {"budget": 128}})
    longer = {"arms": {"warm": {"budget": 128}}}
    run = finish(lab, play_out, **longer)
    assert trained(lab)[2:] == [(64, 64)]
    assert outcome(run) == outcome(finish(lab, play_out, results=lab.folder / "fresh", **longer))


def test_a_tuned_run_goes_on_with_its_winner(lab, short, play_out):
    short(tuning={"trials": 2, "budget": 16, "episodes": 1, "space": {"learning_rate": [0.1, 1]}})
    assert "1 run of slow will go on" in said(lab, budget=128)
    assert "2 tuning runs of slow" in said(lab, tuning={"budget": 32})
    assert "tuning.budget (16 -> 32) changed" in said(lab, tuning={"budget": 32})
    finish(lab, play_out, budget=128)
    assert trained(lab) == [(0, 64), (64, 64)]
