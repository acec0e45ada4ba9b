"""A study that is registered here and run elsewhere."""

import pytest
import yaml

import rltrials
from rltrials.errors import UserError
from rltrials.study.registration import amend, register
from rltrials.verify.folder import verify
from rltrials.workflow.preflight import check_components

SEEDS = [1, 2, 3, 4, 5]


@pytest.fixture
def elsewhere(lab):
    lab.plan = {
        "study": "tiny",
        "arms": {
            arm: {"logs": {"files": f"logs/{arm}/{{task}}/{{seed}}.csv", "key": "return"}}
            for arm in ("new", "old")
        },
        "suite": ["Pong", "Boxing"],
        "seeds": SEEDS,
        "budget": 100,
        "hypotheses": [{"id": "H1", "arm": "new", "beats": "old"}],
    }
    lab.edit()
    return lab


def copy_in(lab, seeds=SEEDS, arms=("new", "old"), gain=10):
    for arm in arms:
        for number, task in enumerate(lab.plan["suite"]):
            (folder := lab.folder / "logs" / arm / task).mkdir(parents=True, exist_ok=True)
            for seed in seeds:
                score = seed + (gain if arm == "new" else 0)
                text = f"step,return\n50,{seed / 7 + number}\n100,{score}\n"
                (folder / f"{seed}.csv").write_text(text)


def test_from_a_registration_without_logs_to_a_report(elsewhere):
    said = elsewhere.cli("register", "plan.yaml")
    assert "The logs of new and old do not exist yet" in said
    assert "before any result existed" in said
    assert "arms.new.logs: Nothing matches" in elsewhere.run(succeeds=False)
    copy_in(elsewhere)
    elsewhere.run("all", "paper")
    stats = elsewhere.json("stats.json")
    assert (stats["registration"], stats["comparisons"][0]["verdict"]) == ("registered", "better")
    assert [arm["iqm"] for arm in stats["arms"].values()] == [13, 3]
    report = (elsewhere.results / "report.html").read_text()
    assert "does not prove that no result had been seen" in report
    assert "5 seeds" in report
    assert "preceded their registration" not in report
    assert "verifies" in elsewhere.cli("verify", "results/tiny")
    with pytest.raises(UserError, match="there is no policy to play"):
        verify(elsewhere.results, elsewhere.study(), ["new"])
    copy_in(elsewhere, gain=20)
    elsewhere.run("results/tiny/stats.json")
    assert elsewhere.json("stats.json")["arms"]["new"]["iqm"] == 23


@pytest.mark.parametrize(
    ("seeds", "message"),
    [
        ([1, 2, 4, 5], "they lack seed 3 on Boxing; seed 3 on Pong"),
        ([*SEEDS, 6], "they hold seed 6 on Boxing; seed 6 on Pong, which the registration"),
    ],
)
def test_awaited_logs_hold_exactly_the_registered_seeds(elsewhere, finish, seeds, message):
    register(elsewhere.plan_file, elsewhere.grid())
    copy_in(elsewhere, seeds)
    with pytest.raises(UserError, match=message):
        finish(elsewhere)


def test_a_run_that_failed_for_good_needs_one_row(elsewhere, finish):
    register(elsewhere.plan_file, elsewhere.grid())
    copy_in(elsewhere)
    (elsewhere.folder / "logs/new/Pong/5.csv").write_text("step,return,run_failed\n30,,1\n")
    check_components(elsewhere.study())
    finish(elsewhere)
    new = elsewhere.json("stats.json")["arms"]["new"]
    assert (new["failed_runs"], new["curve"]["steps"]) == (1, [50, 100])
    assert new["tasks"]["Pong"]["scores"]["5"] == pytest.approx(1 / 7)


def test_its_folder_gives_the_same_numbers(elsewhere, finish):
    copy_in(elsewhere)
    finish(elsewhere)
    study = rltrials.load(elsewhere.results)
    again = rltrials.analyze(elsewhere.results, hypotheses=elsewhere.plan["hypotheses"])
    assert again.arms.iqm_ci.equals(study.arms.iqm_ci)
    assert again.comparisons.p_adjusted.equals(study.comparisons.p_adjusted)


def test_an_amendment_amid_the_runs_comes_after_results_and_still_awaits_the_rest(
    elsewhere, finish
):
    register(elsewhere.plan_file, elsewhere.grid())
    copy_in(elsewhere, [1], arms=["old"])
    elsewhere.edit(seeds=[*SEEDS, 6])
    assert amend(elsewhere.plan_file, elsewhere.grid(), "One more.").results_existed
    copy_in(elsewhere, [*SEEDS, 6])
    finish(elsewhere)
    assert elsewhere.json("stats.json")["arms"]["old"]["n"] == 6


def test_logs_that_exist_already_are_frozen_and_keep_their_seeds(elsewhere, finish):
    copy_in(elsewhere, [11, 12, 13, 14], arms=["old"])
    assert not register(elsewhere.plan_file, elsewhere.grid()).results_existed
    copy_in(elsewhere, arms=["new"])
    finish(elsewhere)
    stats = elsewhere.json("stats.json")
    assert [arm["n"] for arm in stats["arms"].values()] == [5, 4]
    assert "The scores of old were imported, so they preceded" in stats["disclosures"][0]
    copy_in(elsewhere, [15], arms=["old"])
    with pytest.raises(UserError, match=r"arms\.old\.logs\.sha256"):
        elsewhere.study()


@pytest.mark.parametrize("hypotheses", [[], [{"id": "H1", "arm": "new", "beats": "old"}]])
def test_a_registration_after_the_logs_says_so(elsewhere, hypotheses):
    elsewhere.edit(hypotheses=hypotheses)
    copy_in(elsewhere)
    assert register(elsewhere.plan_file, elsewhere.grid()).results_existed


def test_awaited_logs_beside_an_arm_that_is_trained_here(lab, finish):
    lab.write_dial({"here": {}}, seeds=SEEDS)
    lab.edit(arms={"there": {"logs": {"files": "there.csv", "key": "return"}}})
    register(lab.plan_file, lab.grid())
    (lab.folder / "there.csv").write_text("seed,return\n" + "".join(f"{s},{s}\n" for s in SEEDS))
    finish(lab)
    assert lab.json("stats.json")["arms"]["there"]["iqm"] == 3


@pytest.mark.parametrize(
    "change", ["stages: 3", "learner: {kind: ppo}", "analysis: {over: seeds_and_questions}"]
)
def test_what_needs_runs_here_is_refused(elsewhere, change):
    elsewhere.edit(**yaml.safe_load(change))
    with pytest.raises(UserError, match=r"nothing is trained|needs an arm that is run here"):
        elsewhere.grid()
