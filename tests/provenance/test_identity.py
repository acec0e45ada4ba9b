"""What a run's name follows from: resolved settings and code, and no name or order."""

import itertools
import random

import pytest
from pydantic import create_model

import rltrials
from rltrials.api.settings.base import merge
from rltrials.errors import UserError
from rltrials.importers.reading import read_logs
from rltrials.importers.source import LogSource
from rltrials.integrations.ppo.factory import PPO
from rltrials.jobs.replay import replay
from rltrials.provenance import identity
from rltrials.report.html import _read_replays
from rltrials.storage.attempts import read_attempts
from rltrials.study.registration import amend, register
from rltrials.verify.folder import verify
from rltrials.watch.dashboard.study_state import read_state
from rltrials.workflow.retraining import retraining

SUITE = {
    name: {"environment": {"id": "dial:Dial", "options": {"gain": gain}}}
    for name, gain in (("low", 1), ("high", 3), ("mid", 2))
}
KINDS = {
    "plain": {"baselines": ["random"]},
    "suite": {"suite": SUITE},
    "staged": {"seeds": [1, 2, 3, 4, 5, 6], "stages": 4},
    "tuned": {"tuning": {"trials": 2, "budget": 2, "space": {"options.lift": [0, 1, 2]}}},
    "warm": {"learner": {"kind": "warm:Guess"}},
}
WARM = """
import dial

class Guess(dial.Guess):
    def check_warm_start(self, source):
        pass
"""
LENDER = """
import dial, rltrials

class Guess(dial.Guess):
    def baselines(self):
        return {"untrained": rltrials.Baseline(seeded=False)}
"""


@pytest.fixture
def finish(finish):
    def again(lab):
        for protocol in lab.results.glob("protocol-*.json"):  # As the controller does.
            protocol.unlink()
        return finish(lab)

    return again


def names(grid):
    return {run.key: run.name for run in grid.runs.values()}, grid.evaluation_key


def work(lab):
    return [(it.run, it.job, it.attempt) for it in read_attempts(lab.grid().paths)]


def shuffled(rng, block):
    return dict(rng.sample(list(block.items()), len(block)))


def write(lab, kind, called, rng):
    """`called` has the name of each of three arms, whose settings never change."""
    arms = [{"learner": {"mean": mean}} for mean in (0, 5, 10)]
    if kind == "warm":  # With its source's own settings.
        arms[1] = arms[0] | {"start_from": called[0]}
    lab.write_dial({}, seeds=[1, 2, 3], analysis={"resamples": 100})
    (lab.folder / "warm.py").write_text(WARM)
    lab.plan = merge(lab.plan, KINDS[kind]) | {
        "arms": shuffled(rng, dict(zip(called, arms, strict=True))),
        "hypotheses": [{"id": "H1", "arm": called[2], "non_inferior_to": called[1], "margin": 1}],
    }
    if kind == "suite":
        lab.plan["suite"] = shuffled(rng, SUITE)
    lab.plan = shuffled(rng, lab.plan)
    lab.edit()


def numbers(lab, study, called):
    """By each arm's place in `called`."""
    place = {name: str(index) for index, name in enumerate(called)} | {"random": "random"}
    scores = sorted((place[row.pop("arm")], *row.values()) for row in lab.table("scores.csv"))
    ledger = sorted((place[it.arm], it.run, it.job) for it in read_attempts(study.paths))
    stats = study.stats()
    arms = {place[name]: (arm.iqm, arm.iqm_ci, arm.mean_ci) for name, arm in stats.arms.items()}
    claims = [(it.verdict, it.p, it.difference, it.difference_ci) for it in stats.comparisons]
    return scores, ledger, arms, claims, stats.disclosures


@pytest.mark.parametrize("kind", KINDS)
def test_names_and_order_change_no_number_and_repeat_no_work(lab, finish, kind):
    rng, called = random.Random(kind), ["a", "b", "c"]
    write(lab, kind, called, rng)
    before = numbers(lab, finish(lab), called)
    for _ in range(3):
        called = rng.sample(["a", "b", "c", "d"], 3)
        write(lab, kind, called, rng)
        assert not list(retraining(lab.study()))
        study = finish(lab)
        assert numbers(lab, study, called) == before
        assert not verify(lab.results, study).faults


def test_an_old_name_may_go_to_a_new_arm(lab, finish):
    lab.write_dial({"a": {"mean": 50}})
    finish(lab)
    done = work(lab)
    lab.write_dial({"a": {"mean": -50}, "b": {"mean": 50}})
    assert not list(retraining(lab.study()))
    finish(lab)
    means = {row["arm"]: round(float(row["return"]), -1) for row in lab.table("scores.csv")}
    assert means == {"a": -50, "b": 50}
    attempts = read_attempts(lab.grid().paths)
    assert [it.arm for it in attempts] == ["b"] * len(done) + ["a"] * len(done)


def test_every_view_has_the_new_names(lab, finish):
    lab.write_dial({"first": {"mean": 50}, "second": {}})
    for run in (study := finish(lab)).grid.replayed():
        replay(study, run.name, 1, 0)
    lab.write_dial({"second": {"mean": 50}, "third": {}})
    finish(lab)

    results = rltrials.load(lab.results)
    assert results.policy("second", 1)(0) > 40
    for table in (results.curves, results.ledger):
        assert set(table.arm) == {"second", "third"}
    assert {run.key.arm for run in read_state(lab.results).runs} == {"second", "third"}
    curves, _ = read_logs(
        LogSource(files=["runs/*/*/evaluation-*.json"], key="return"), lab.results
    )
    assert {(it.names["arm"], it.values[-1] > 40) for it in curves} == {
        ("second", True),
        ("third", False),
    }
    assert [it.arm for it in _read_replays(lab.study())] == ["second", "third"]


def test_swapping_two_factors_keeps_every_run(lab):
    factors = {
        "rate": {"slow": {}, "fast": {"learner": {"learning_rate": 0.01}}},
        "sight": {"near": {"learner": {"gamma": 0.5}}, "far": {}},
    }
    lab.write(arms={}, hypotheses=[], factors=factors)
    (before := lab.grid()).remember()
    lab.write(arms={}, hypotheses=[], factors=dict(reversed(factors.items())))
    runs, key = names(before)
    swapped = {it._replace(arm="-".join(it.arm.split("-")[::-1])): runs[it] for it in runs}
    assert names(lab.grid()) == (swapped, key)


@pytest.mark.parametrize("more", [{}, KINDS["tuned"]], ids=["plain", "tuned"])
def test_a_task_of_a_suite_may_be_renamed(lab, finish, more):
    lab.write_dial({"a": {}}, suite=SUITE, **more)
    finish(lab)
    done, scores = (
        work(lab),
        sorted(row["return"] for row in lab.table("scores.csv") if row["task"] == "low"),
    )
    lab.write_dial(
        {"a": {}}, suite=dict(zip(["high", "top", "low"], SUITE.values(), strict=True)), **more
    )
    study = finish(lab)
    assert sorted(it["return"] for it in lab.table("scores.csv") if it["task"] == "high") == scores
    assert work(lab) == done
    assert not verify(lab.results, study).faults


def test_arms_that_differ_only_in_their_scoring_are_never_mixed_up(lab):
    """They have one hash, so only their names tell their folders apart."""

    def write(first, second):
        arms = {first: {"environment": {"metrics": ["x"]}}, second: {}}
        lab.write(arms=arms, hypotheses=[], baselines=[])
        (grid := lab.grid()).remember()
        return {(grid.evaluation_file(run), "x" in run.arm.metrics) for run in grid.runs.values()}

    files = set().union(*itertools.starmap(write, ["ab", "ba", "ca", "ac"]))
    assert len(dict(files)) == len(files)


@pytest.mark.parametrize("registered", [False, True])
def test_a_baseline_keeps_the_learner_that_it_borrowed(lab, registered):
    def write(first, second):
        learners = {first: {"kind": "lender:Guess", "mean": 1}, second: {"kind": "lender:Guess"}}
        lab.write_dial(learners, learner={}, baselines=["untrained"])
        return lab.grid()

    (lab.folder / "lender.py").write_text(LENDER)
    before = write("a", "b")
    if registered:
        register(lab.plan_file, before)
    else:
        before.remember()
    assert write("b", "a").baselines["untrained"].learner.mean == 1


def test_summaries_from_before_a_swap_do_not_verify_against_it(lab, finish):
    lab.write_dial({"a": {}, "b": {"mean": 1}})
    finish(lab)
    lab.write_dial({"b": {}, "a": {"mean": 1}})
    assert "does not give the runs" in verify(lab.results, lab.study()).faults[0]


def test_a_renamed_arm_is_not_said_to_be_dropped(lab, finish):
    lab.write_dial({"a": {}, "b": {"mean": 1}})
    register(lab.plan_file, lab.grid())
    finish(lab)
    lab.write_dial({"c": {}, "b": {"mean": 1}})
    amend(lab.plan_file, lab.grid(), "A better name")
    assert not finish(lab).stats().disclosures


@pytest.fixture
def release(monkeypatch):
    """Gives PPO these fields, as a later release might."""

    def install(**fields):
        later = create_model("PPO", __base__=PPO, __module__=PPO.__module__, **fields)
        monkeypatch.setattr(f"{PPO.__module__}.PPO", later)

    return install


def test_a_new_setting_keeps_the_runs_but_a_new_default_does_not(lab, release):
    lab.edit(tuning={"trials": 2, "budget": 64, "space": {"gamma": [0.5, 0.9]}})
    lab.edit(arms={"fast": {"learner": {"learning_rate": 0.01}}})
    register(lab.plan_file, before := lab.grid())
    before.remember()
    release(polish=(float, 0.0))
    assert "polish" in lab.grid().arms["slow"].settings()["learner"]
    assert names(lab.study().grid) == names(before)
    assert not lab.grid(learner={"polish": 1}).runs.keys() & {
        it for it in before.runs if "runs/" in it
    }
    lab.grid().remember()
    release(polish=(float, 0.5))
    assert not lab.grid().trials.keys() & before.trials.keys()
    release(polish=(float, 0.0), learning_rate=(float, 0.02))
    kept = lab.grid().runs.keys() & before.runs.keys()
    assert {before.runs[name].arm.name for name in kept} == {"fast", "random"}
    with pytest.raises(UserError, match=r"slow\.learner\.learning_rate"):
        lab.study()


def test_a_part_that_was_not_recorded_is_no_difference(lab, monkeypatch):
    (before := lab.grid()).remember()
    parts, more = identity.Dependencies.of, {"more": {"a": "1"}}
    monkeypatch.setattr(identity.Dependencies, "of", lambda *a, **k: parts(*a, **k) | more)
    assert names(lab.grid()) == names(before)
    (other := lab.grid(learner={"gamma": 0.5})).remember()
    more["more"] = {"a": "2"}
    assert names(lab.grid(learner={"gamma": 0.5})) != names(other)


@pytest.mark.slow
def test_snakemake_repeats_no_job_of_a_run_after_a_swap(lab):
    tuning = {"trials": 1, "budget": 2, "space": {"options.lift": [0, 1]}}
    targets = ("results/tiny/ledger.csv",)
    lab.write_dial({"a": {"mean": 20}, "b": {}}, seeds=[1], tuning=tuning)
    scores = lab.scores(*targets)
    ledger = lab.table("ledger.csv")
    lab.write_dial({"b": {"mean": 20}, "c": {}}, seeds=[1], tuning=tuning)
    printed = lab.run("results/tiny/scores.csv", *targets)
    assert not any(f"rule {job}:" in printed for job in ("trial", "winner", "train", "evaluate"))
    renamed = scores.replace("\nb,", "\nc,").replace("\na,", "\nb,")
    assert (lab.results / "scores.csv").read_text() == renamed
    assert lab.table("ledger.csv") == [
        it | {"arm": {"a": "b", "b": "c"}[it["arm"]]} for it in ledger
    ]
