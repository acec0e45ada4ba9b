import json
import signal

import pytest
import torch

from rltrials.errors import Stopped, UserError
from rltrials.jobs import summaries
from rltrials.jobs.estimate_cost import estimate_cost
from rltrials.jobs.stopping import StopRequest
from rltrials.jobs.train import train
from rltrials.report.paper.settings import settings_tables
from rltrials.storage.attempts import read_attempts
from rltrials.study.comparability import comparability_warnings
from rltrials.study.registration import register
from rltrials.watch.status import study_status
from rltrials.workflow.preflight import check_components

OWN_LEARNER = '''
import json

import dial


class Adding(dial.Guess):
    """Its action is that of the policy that it starts from, plus its `mean` and its seed."""

    def check_warm_start(self, source):
        pass

    def run_training(self, environment, site, context):
        start = context.warm_start_folder
        action = json.loads((start / "action.json").read_text()) if start else 0
        for step in context.snapshot_steps:
            context.log(step, {"loss": float("nan") if context.seed in self.diverges else 1.0})
            with context.snapshot(step) as folder:
                (folder / "action.json").write_text(str(action + self.mean + context.seed))
'''
PPO = {"kind": "ppo", "n_envs": 1, "n_steps": 32, "batch_size": 32, "n_epochs": 1}
PENDULUM = {"kind": "gymnasium", "id": "Pendulum-v1", "max_episode_steps": 10}


@pytest.fixture(autouse=True)
def _signal_handlers():
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def chain(lab):
    """`second` is listed first, and starts from `first`."""
    (lab.folder / "adding.py").write_text(OWN_LEARNER)
    lab.write_dial({"second": {"mean": 20}, "first": {"mean": 10}})
    lab.edit(learner={"kind": "adding:Adding"}, arms={"second": {"start_from": "first"}})
    return lab


def train_all(study):
    for run in sorted(study.grid.runs.values(), key=lambda run: len(run.arm.lineage)):
        train(study, run.name, 1, 0)
    return {run.arm.name: run.paths.snapshot(run.arm.steps) for run in study.grid.runs.values()}


@pytest.mark.slow
def test_a_run_waits_for_its_source_of_the_same_seed_and_fails_with_it(chain, methods):
    chain.edit(arms={"first": {"learner": {"diverges": [2]}}})
    chain.edit(analysis={"floor": -5})
    assert "second waits for that of first" in chain.run("results/tiny/scores.csv")
    rows = [
        row for row in chain.table("scores.csv") if (row["arm"], row["step"]) == ("second", "2")
    ]
    assert [round(float(row["return"])) for row in rows] == [32, -5]
    study = chain.study()
    summaries.stats(study)
    assert study.stats().arms["second"].failed == [2]
    reason = json.loads(chain.run_paths("second", 2).failure.read_text())["reason"]
    assert "starts from first seed 2" in reason
    trained = [(a.arm, a.seed) for a in read_attempts(study.paths) if a.job == "train"]
    assert len(trained) == 3 and ("second", 2) not in trained
    assert "second started from the final policy of first" in methods(study)


def test_a_changed_source_renames_the_runs_that_start_from_it(chain):
    chain.edit(arms={"third": {"start_from": "second"}, "other": {}})

    def folders():
        return {arm: chain.run_folder(arm) for arm in ("first", "second", "third", "other")}

    before = folders()
    assert before["third"].name != before["other"].name
    chain.edit(arms={"first": {"learner": {"mean": 11}}})
    assert [arm for arm, folder in folders().items() if folder == before[arm]] == ["other"]


def test_the_source_and_the_budget_of_an_arm_are_registered(chain):
    chain.edit(arms={"other": {"learner": {"mean": 10}}})
    register(chain.plan_file, chain.grid())
    chain.edit(arms={"second": {"start_from": "other", "budget": 4}})
    with pytest.raises(UserError, match=r"(?s)arms.second.budget.*arms.second.start_from"):
        chain.study()


def test_each_task_and_each_level_has_its_own_source(chain):
    suite = {name: {"environment": {"options": {"gain": i}}} for i, name in enumerate("ab", 1)}
    levels = {"low": {}, "high": {"learner": {"options": {"x": 1}}}}
    chain.edit(suite=suite, factors={"level": levels})
    grid = chain.grid()
    warm = [run for run in grid.runs.values() if run.source]
    assert len(warm) == 8
    for run in warm:
        assert run.source.key == run.key._replace(arm=run.arm.name.replace("second", "first"))
        assert grid.runs[run.source.name].key == run.source.key


def test_a_source_that_is_left_out_shows_until_it_is_trained(chain):
    study = chain.study(only_arms=["second"], only_seeds=[1])
    second, first = (status.run for status in study_status(study.grid))
    assert first.name == second.source.name
    train(study, first.name, 1, 0)
    assert [status.run.name for status in study_status(study.grid)] == [second.name]


def test_unequal_training_is_warned_of_until_a_budget_evens_it_out(chain, play_out, methods):
    chain.edit(arms={"cold": {}}, hypotheses=[{"id": "H1", "arm": "second", "beats": "cold"}])
    (warning,) = comparability_warnings(chain.grid())
    assert "steps, counting the arms that they start from (second and cold)" in warning
    second = chain.plan["arms"].pop("second")
    chain.edit(arms={"cold": {"budget": 4}, "second": second})
    assert comparability_warnings(chain.grid()) == []
    study = play_out(chain.study())
    summaries.scores(study)
    summaries.stats(study)
    assert {row["step"] for row in chain.table("scores.csv") if row["arm"] == "cold"} == {"2", "4"}
    assert "trained for 2 to 4 steps" in methods(study)
    rows = settings_tables(study, study.stats())["arms"].rows
    assert [row[-1].text for row in rows if row[0].text == "cold"] == ["4"]


def test_the_cost_is_estimated_before_the_source_has_trained(chain):
    study = chain.study()
    assert estimate_cost(study, study.grid.arms["second"], seconds=0).rate > 0


def starting(learner=None, **more):
    return {"arms": {"fast": {"start_from": "slow", "learner": learner or {}, **more}}}


def sb3(algorithm, **more):
    return {"kind": "sb3", "algorithm": algorithm, **more}


SCRIPT = {
    "kind": "command",
    "run": "true",
    "scores": {"files": "log.csv", "key": "return", "final": "last"},
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (starting(start_from="sloww"), "unknown arm 'sloww'. Did you mean 'slow'"),
        (starting(start_from="fast"), "fast, which starts from fast, so none"),
        (
            {"arms": {"fast": {"start_from": "slow"}, "slow": {"start_from": "fast"}}},
            "which starts from .*, which starts from",
        ),
        (starting(start_from="random"), "random is a baseline"),
        (
            {"arms": {"fast": {"start_from": "old"}, "old": {"logs": SCRIPT["scores"]}}},
            "old is not run here",
        ),
        (starting({"net_arch": [8]}), r"net_arch is \[8\], but that policy's is \[64\]"),
        (starting({"kind": "recurrent_ppo"}), "another network than ppo"),
        (starting(sb3("ppo")), "sb3 cannot read a policy of ppo"),
        (starting(SCRIPT), "command takes no warm start"),
        (
            starting(environment={"id": "Acrobot-v1"}) | {"suite": {"CartPole-v1": {}}},
            "observations",
        ),
        (
            {
                "arms": {
                    "slow": {"learner": sb3("dqn")},
                    "fast": starting(sb3("a2c"))["arms"]["fast"],
                }
            },
            'algorithm is "a2c", but that policy\'s is "dqn"',
        ),
        (
            starting() | {"tuning": {"trials": 2, "budget": 32, "space": {"gamma": [0.9, 0.99]}}},
            "does not go with `tuning`",
        ),
    ],
)
def test_what_cannot_start_is_refused_before_any_job(lab, change, message):
    lab.write(arms={"slow": {}, "fast": {}})
    lab.edit(**change)
    with pytest.raises(UserError, match=f"(?s)start_from: .*{message}"):
        check_components(lab.study())


def _on_policy(folder):
    saved = torch.load(folder / "policy.pt")
    return saved["weights"], max(moments["count"] for moments in saved["moments"].values())


def _sb3(folder):
    import pickle

    from stable_baselines3.common.save_util import load_from_zip_file

    _, states, variables = load_from_zip_file(folder / "model.zip", load_data=False)
    count = pickle.loads((folder / "vecnormalize.pkl").read_bytes()).obs_rms.count
    return states["policy"] | (variables or {}), count


SMALL = {"policy_kwargs": {"net_arch": [8]}, "learning_rate": 0.02}
STILL = {"options": {"learning_rate": 1e-12}}


@pytest.mark.parametrize(
    ("learner", "change", "read"),
    [
        (
            PPO | {"normalize_observations": True, "learning_rate": 0.02},
            {"kind": "a2c", "learning_rate": 1e-12},
            _on_policy,
        ),
        (sb3("a2c", normalize=True, options=SMALL), STILL, _sb3),
        (sb3("ars", normalize=True, options=SMALL | {"n_delta": 2}), STILL, _sb3),
        (
            sb3("sac", normalize=True, options=SMALL | {"learning_starts": 50, "buffer_size": 99}),
            {"options": {"learning_starts": 99}},
            _sb3,
        ),
    ],
)
def test_networks_and_statistics_are_taken_over(lab, learner, change, read):
    arms = {"slow": {}, "cold": {"learner": change}, **starting(change)["arms"]}
    lab.write_one_run(environment=PENDULUM, learner=learner, arms=arms, budget=64, snapshots=1)
    saved = {arm: read(folder) for arm, folder in train_all(lab.study()).items()}

    def gap(arm):
        return max((saved[arm][0][k] - v).abs().max().item() for k, v in saved["slow"][0].items())

    assert gap("fast") < 1e-6 and gap("cold") > 1e-3
    assert saved["fast"][1] > 1.9 * saved["cold"][1]


def test_reinforce_takes_over_the_weights(lab):
    learner = {"kind": "reinforce", "n_steps": 64, "learning_rate": 0.1}
    arms = {"slow": {}, **starting({"learning_rate": 0})["arms"]}
    lab.write_one_run(learner=learner, arms=arms)
    slow, fast = (
        (folder / "policy.json").read_text() for folder in train_all(lab.study()).values()
    )
    assert slow == fast and any(json.loads(slow)["weights"])


def test_a_warm_run_resumes_to_the_same_weights(lab, monkeypatch):
    learner = PPO | {"normalize_observations": True}
    lab.write_one_run(learner=learner, arms={"slow": {}, **starting()["arms"]})
    whole = _on_policy(train_all(lab.study())["fast"])[0]
    study = lab.study(results=lab.folder / "again")
    slow, fast = study.grid.runs
    train(study, slow, 1, 0)
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(StopRequest, "reason", lambda _: "interrupted")
        train(study, fast, 1, 0)
    torch.testing.assert_close(_on_policy(train_all(study)["fast"])[0], whole, rtol=0, atol=0)
