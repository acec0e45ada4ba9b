"""An arm's past goes with it: its costs, its failures and what the report discloses."""

import random
import shutil

import pytest

import rltrials
from rltrials.api.user_code import forget_modules
from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.storage.aliases import AliasTable
from rltrials.storage.attempts import read_attempts
from rltrials.study.kept_edits import keep_runs
from rltrials.study.registration import amend, bind_results, register
from rltrials.verify.folder import verify

LOW, HIGH = {"mean": -50}, {"mean": 50}
TUNING = {"trials": 1, "budget": 2, "space": {"options.lift": [0, 1]}}


@pytest.fixture
def run(lab, finish):
    """Writes the plan and runs it. Any difference from its registration is amended."""

    def run(arms, exploratory=False, **more):
        lab.write_dial(arms, **{"seeds": [1], "analysis": {"resamples": 100}} | more)
        if not exploratory:
            for protocol in lab.results.glob("protocol-*.json"):  # As the controller does.
                protocol.unlink()
            if not (lab.folder / "tiny.registration.json").exists():
                register(lab.plan_file, lab.grid())
            try:
                lab.study()
            except UserError:
                amend(lab.plan_file, lab.grid(), "Other names")
        bind_results(lab.grid(), None if exploratory else lab.study().registration)
        return finish(lab, exploratory=exploratory)

    yield run
    forget_modules()


def suite(*names):
    return {
        name: {"environment": {"id": "dial:Dial", "options": {"gain": gain}}}
        for gain, name in enumerate(names, 1)
    }


def scored(lab):
    """By the ledger, whether each arm's runs have been high or low."""
    attempts = read_attempts(lab.grid().paths)
    return {(it.arm, it.scores["return"] > 0) for it in attempts if it.scores}


def edit_and_keep(lab, arms, **more):
    lab.write_dial(arms, **{"seeds": [1], "analysis": {"resamples": 100}} | more)
    with (lab.folder / "dial.py").open("a") as file:
        file.write("UNUSED = 1\n")
    forget_modules()
    return keep_runs(lab.plan_file, lab.grid(), "A constant", (), False)


@pytest.mark.parametrize("change", [{"budget": 4}, {"seeds": [2]}])
def test_a_swap_is_seen_where_no_run_is_shared(lab, run, change):
    run({"a": LOW, "b": HIGH})
    run({"b": LOW, "a": HIGH}, **change)
    assert scored(lab) == {("a", True), ("b", False)}


@pytest.mark.parametrize("at_once", [True, False])
def test_taking_the_name_of_a_dropped_arm_sheds_no_disclosure(lab, run, at_once):
    arms = {"ours": LOW | {"diverges": [1]}, "other": HIGH}
    run(arms)
    if not at_once:
        run({"other": HIGH})
    study = run({"ours": HIGH})
    (told,) = study.stats().disclosures
    assert "dropped the arm ours (former)" in told and "diverged" in told
    assert {it.status for it in read_attempts(study.paths) if it.arm == "ours"} == {"done"}
    assert not verify(lab.results, study).faults
    assert not run(arms).stats().disclosures
    assert {it.arm for it in read_attempts(study.paths) if it.status == "diverged"} == {"ours"}


def test_a_task_takes_its_past_along(lab, run):
    run({"a": HIGH}, suite=suite("x", "y", "z"), seeds=[1, 2])
    study = run({"a": HIGH}, suite=suite("z", "x"))
    gains = {
        (it.task, round(it.scores["return"] / 50)) for it in read_attempts(study.paths) if it.scores
    }
    assert gains == {("z", 1), ("x", 2), ("z (former)", 3)}
    tasks = [it for it in study.stats().disclosures if "dropped the task" in it]
    assert len(tasks) == 1 and "z (former)" in tasks[0]


def test_an_exploratory_swap_leaves_the_names_of_the_study_alone(lab, run):
    run({"a": LOW, "b": HIGH}, seeds=[1, 2])
    study = run({"a": LOW, "b": HIGH})
    explored = run({"b": LOW, "a": HIGH}, exploratory=True, seeds=[1, 3])
    assert scored(lab) == {("a", False), ("b", True)}
    assert not verify(lab.results).faults
    for each in (study, explored):
        summaries.ledger(each)
        ledger = rltrials.load(each.summaries.folder).ledger
        runs = {(it.name, it.arm.name) for it in each.grid.runs.values()}
        assert runs <= set(zip(ledger.run, ledger.arm, strict=True))


@pytest.mark.parametrize("more", [{}, {"tuning": TUNING}], ids=["plain", "tuned"])
def test_keep_covers_an_edit_that_comes_with_new_names(lab, run, more):
    before = run({"a": LOW, "b": HIGH}, suite=suite("x", "y"), **more).grid
    grid, _ = edit_and_keep(lab, {"b": LOW, "c": HIGH}, suite=suite("y", "z"), **more)
    arms, tasks = {"a": "b", "b": "c"}, {"x": "y", "y": "z"}
    assert {name: it.key for name, it in grid.runs.items()} == {
        name: (arms[it.arm.name], 1, tasks[it.arm.task]) for name, it in before.runs.items()
    }
    assert grid.trials.keys() == before.trials.keys()


def test_a_kept_edit_names_the_arm_that_has_the_runs(lab, run):
    run({"a": LOW})
    edit_and_keep(lab, {"a": LOW})
    lab.plan["arms"] = {"a": {"learner": HIGH}}
    lab.edit()
    lab.grid().remember()
    lab.edit(arms={"a": {"learner": {"mean": 1}}, "b": {"learner": LOW}})
    lab.grid().remember()
    assert "b" in lab.grid().edits[0].arms


def test_a_command_that_read_the_table_earlier_does_not_undo_a_later_one(lab, run):
    before = run({"a": LOW}).grid
    stale = lab.grid(learner={"own_seed": 1})
    edit_and_keep(lab, {"a": LOW})
    stale.remember()
    assert lab.grid().edits
    assert lab.grid().runs.keys() == before.runs.keys()


def test_a_renamed_arm_is_disclosed_when_it_is_dropped_later(lab, run):
    run({"a": LOW | {"diverges": [1]}, "b": HIGH})
    run({"c": LOW | {"diverges": [1]}, "b": HIGH})
    (told,) = run({"b": HIGH}).stats().disclosures
    assert "dropped the arm c" in told and "c seed 1 diverged" in told


def test_an_arm_keeps_its_past_when_another_takes_up_its_first_settings(lab, run):
    run({"a": LOW})
    run({"a": HIGH})
    run({"a": {"mean": 60}, "first": LOW})
    assert scored(lab) == {("a", True), ("first", False)}


def test_without_the_table_the_runs_are_found_under_their_new_names(lab, run):
    run({"a": LOW, "b": HIGH})
    study = run({"b": LOW, "a": HIGH}, seeds=[1, 2])
    done = len(read_attempts(study.paths))
    study.paths.aliases.unlink()
    run({"b": LOW, "a": HIGH}, seeds=[1, 2])
    assert scored(lab) == {("a", True), ("b", False)}
    assert len(read_attempts(study.paths)) == done


def test_a_renaming_does_not_overturn_a_look(lab, run, monkeypatch):
    def staged(new):
        claim = {"id": "H1", "arm": new, "non_inferior_to": "b", "margin": 1}
        return run({new: HIGH, "b": LOW}, seeds=[1, 2, 3, 4, 5], stages=4, hypotheses=[claim])

    shutil.rmtree(staged("a").grid.by_key["a", 1, None].paths.folder)
    monkeypatch.setattr(
        "dial.Fixed.act", lambda self, episodes, _: [self.action * 0 - 99] * len(episodes)
    )
    staged("a")
    with pytest.raises(UserError, match="c seed 1 has had two scores"):
        staged("c")
    assert staged("a").stats().comparisons[0].verdict == "non_inferior"


@pytest.mark.parametrize("tuning", [None, TUNING], ids=["plain", "tuned"])
def test_every_folder_stays_with_its_arm_through_any_series_of_plans(lab, tuning):
    rng, meant, called = random.Random(0), {}, {}
    for turn in range(10):
        exploratory = turn > 0 and rng.random() < 0.3
        arms = dict(zip(rng.sample("abcd", 3), (1, 2, 3), strict=True))
        tasks = rng.sample("xyz", 2)
        lab.write_dial(
            {name: {"mean": mean} for name, mean in arms.items()},
            suite=suite(*tasks),
            seeds=rng.sample(range(1, 5), 2),
            budget=rng.choice([2, 4, 6]),
            tuning=tuning,
        )
        (grid := lab.grid(exploratory=exploratory)).remember()
        for name, it in grid.runs.items():
            own = arms[it.arm.name], tasks.index(it.arm.task)
            assert meant.setdefault(name, own) == own
            called |= {} if exploratory else {own: it.arm.run_key(None)}
        owners = AliasTable.of(grid.paths).owners
        assert {name: owners[name] for name in meant} == {n: called[meant[n]] for n in meant}
        assert lab.grid(exploratory=exploratory).runs.keys() == grid.runs.keys()
