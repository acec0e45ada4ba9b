"""Edits that keep a study's runs, and what its registration, report and checks make of them."""

import json
import shutil
from pathlib import Path

import pytest

from rltrials.errors import UserError
from rltrials.jobs import tune
from rltrials.storage.attempts import read_attempts
from rltrials.study.grid import Grid
from rltrials.study.kept_edits import keep_runs
from rltrials.study.protocol import design_key
from rltrials.study.registration import amend, register
from rltrials.study.study import Study
from rltrials.verify.folder import verify
from rltrials.workflow.retraining import retraining

TESTS = Path(__file__).parents[1]


def edit(lab, old, new, file="world.py"):
    text = (lab.folder / file).read_text()
    assert old in text
    (lab.folder / file).write_text(text.replace(old, new))


def reword(lab):
    edit(lab, '"""A two-armed', '# Tidied up.\n\n"""A 2-armed')
    edit(lab, "return 0, {}", "return (0, {})  # No info.")


def rewrite(lab):
    edit(lab, "return 0, {}", "return 0, dict()")


def keep(lab, settings=(), evaluate_again=False, **config):
    return keep_runs(lab.plan_file, lab.grid(**config), "Only style", settings, evaluate_again)[1]


def names(grid):
    return list(grid.runs), list(grid.trials), grid.evaluation_key


def jobs(lab):
    return [attempt.job for attempt in read_attempts(lab.grid().paths)]


def said(lab, **config):
    return " ".join(retraining(Study(lab.plan_file, lab.grid(**config), None)))


def test_comments_and_layout_change_nothing_in_a_finished_study(finished):
    frozen = (before := finished.study()).freeze()
    reword(finished)
    after = finished.study()
    assert (names(after.grid), after.protocol_key) == (names(before.grid), before.protocol_key)
    assert not verify(finished.results, after, ["a/1"]).faults
    assert list(Study.thaw(frozen).grid.runs) == list(before.grid.runs)


def test_names_depend_on_no_folder(finished):
    grid = finished.grid()
    reword(finished)
    assert names(Grid(grid.plan, finished.folder, finished.folder / "elsewhere")) == names(grid)


def test_a_registration_recognises_them_without_any_results(bandit):
    register(bandit.plan_file, before := bandit.grid())
    reword(bandit)
    assert names(bandit.study().grid) == names(before)
    assert not bandit.results.exists()
    bandit.edit(arms={"a": {"learner": {"epsilon": 0.4}}})
    (difference,) = amend(bandit.plan_file, bandit.grid(), "Less noise").differences
    assert difference.setting == "arms.a.learner.epsilon"


def test_the_registrations_hash_covers_its_fingerprints(bandit):
    register(bandit.plan_file, bandit.grid())
    fingerprint = bandit.grid().environment.sources()["world"]
    edit(bandit, fingerprint, "0" * 16, "tiny.registration.json")
    with pytest.raises(UserError, match="was edited"):
        bandit.study()


def test_a_docstring_counts_if_another_of_the_files_reads_docstrings(bandit):
    (bandit.folder / "asking.py").write_text("def ask(function):\n    return function.__doc__")
    edit(bandit, "import json\n", "import json\nimport asking\n")
    (study := bandit.study()).freeze()
    edit(bandit, "import asking", "import asking  # For the prompt.")
    assert names(bandit.grid()) == names(study.grid)
    reword(bandit)
    assert not bandit.grid().runs.keys() & study.grid.runs.keys()


def test_stages_tuning_and_held_out_tasks_keep_their_names_too(bandit):
    shutil.copy(bandit.folder / "world.py", bandit.folder / "far.py")
    tasks = {"tasks": {"near": {}, "far": {"id": "far:World"}}, "train_on": ["near"]}
    tuning = {"trials": 2, "budget": 1000, "space": {"gamma": [0.5, 0.9]}}
    bandit.edit(environment=tasks, tuning=tuning, seeds=[*range(1, 9)], stages=4)
    (study := bandit.study()).freeze()
    before = names(study.grid), design_key(study.grid)
    reword(bandit)
    edit(bandit, "A two-armed", "A distant", "far.py")
    assert (names(bandit.grid()), design_key(bandit.grid())) == before
    assert names(bandit.grid(environment={"metrics": ["paid"]}))[:2] == before[0][:2]


def test_a_new_metric_only_evaluates_again(bandit, finish):
    edit(bandit, "False, False, {}", "False, False, {'pulled': action, 'other': 1 - action}")
    keys = [finish(bandit).grid.evaluation_key]
    for metrics in (["pulled"], ["other", "pulled"], {"pulled": {"censored_at": 3}}):
        assert said(bandit, environment={"metrics": metrics}) == ""
        keys.append(finish(bandit, environment={"metrics": metrics}).grid.evaluation_key)
        assert "pulled" in bandit.table("scores.csv")[0]
    assert (jobs(bandit).count("train"), len(set(keys))) == (2, 4)
    assert bandit.grid().evaluation_key == keys[0]
    more = {"environment": {"metrics": ["pulled"]}, "arms": {"c": {}}}
    assert bandit.grid(**more).evaluation_key == keys[1]


def test_a_new_metric_keeps_the_trials_unless_they_are_scored_on_it(bandit):
    tuning = {"trials": 2, "budget": 1000, "metric": "time", "space": {"gamma": [0.5, 0.9]}}
    bandit.edit(environment={"metrics": {"time": {"censored_at": 5}}}, tuning=tuning)
    (study := bandit.study()).freeze()
    for metrics, kept in (({"other": {}}, True), ({"time": {"censored_at": 9}}, False)):
        trials = bandit.grid(environment={"metrics": metrics}).trials
        assert (trials.keys() == study.grid.trials.keys()) == kept


def test_a_kept_edit_is_an_amendment_that_the_report_lists(finished, finish):
    before, done = names(finished.grid()), jobs(finished)
    rewrite(finished)
    with pytest.raises(UserError, match="rltrials keep"):
        finished.study()
    warning = said(finished)
    assert "8 runs of a and b will be trained again" in warning
    assert "the environment's source world changed. That is 8,000 steps" in warning
    keep(finished)
    edit(finished, "import json", "import json  # Later still.")
    study = finish(finished)
    assert (names(study.grid), jobs(finished), said(finished)) == (before, done, "")
    stats = study.stats()
    (deviation,), (disclosure,) = stats.registered.deviations, stats.disclosures
    assert deviation.results_existed and not stats.registered.results_existed
    assert "a and b were kept across a change of the environment's source world" in disclosure
    assert "Only style" in disclosure
    findings = verify(finished.results, study, ["a/1"])
    assert not findings.faults
    assert disclosure in findings.results
    with pytest.raises(UserError, match="nothing to keep"):
        keep(finished)


def test_summaries_from_before_a_kept_edit_do_not_verify_against_it(bandit, finish):
    finish(bandit)
    rewrite(bandit)
    keep(bandit)
    assert "lists other edits" in verify(bandit.results, bandit.study()).faults[0]


def test_a_kept_edit_hides_no_result_from_a_later_registration(bandit, finish):
    finish(bandit)
    rewrite(bandit)
    keep(bandit)
    bandit.edit(study="other", environment={"metrics": ["pulled"]})
    assert register(bandit.plan_file, bandit.grid()).results_existed


def test_a_setting_is_kept_only_if_it_is_named(bandit, finish):
    before = finish(bandit).grid
    finish(bandit, exploratory=True, arms={"a": {"learner": {"epsilon": 0.1}}})
    rewrite(bandit)
    bandit.edit(arms={"b": {"learner": {"gamma": 0.5}}})
    assert "learner.gamma (0.99 -> 0.5)" in said(bandit)
    assert keep(bandit).arms == ["a"]
    with pytest.raises(UserError, match=r"--setting learner\.gamma`"):
        keep(bandit)
    with pytest.raises(UserError, match=r"These did: learner\.gamma"):
        keep(bandit, ["learner.gama"])
    assert keep(bandit, ["learner.gamma"]).arms == ["b"]
    assert names(bandit.grid()) == names(before)


def test_it_keeps_the_last_runs_and_never_reaches_across_another_edit(bandit, finish):
    finish(bandit)
    edit(bandit, "0.1", "0.2")
    (begun := bandit.study()).freeze()
    for run in begun.grid.runs.values():
        run.paths.folder.mkdir()
    rewrite(bandit)
    (started_by_mistake := bandit.study()).freeze()
    next(iter(started_by_mistake.grid.runs.values())).paths.folder.mkdir()
    keep(bandit)
    assert names(bandit.grid()) == names(begun.grid)


def test_training_can_be_kept_without_its_scores(bandit, finish):
    finish(bandit)
    rewrite(bandit)
    keep(bandit, evaluate_again=True)
    key = finish(bandit).grid.evaluation_key
    assert jobs(bandit)[4:] == ["evaluate"] * 2
    edit(bandit, "dict()", "dict([])")
    keep(bandit)
    assert bandit.grid().evaluation_key == key


def test_scores_that_were_kept_can_be_dropped_later(bandit, finish):
    before = finish(bandit).grid
    rewrite(bandit)
    keep(bandit)
    assert keep(bandit, evaluate_again=True).changed == ["the environment's source world"]
    assert list(finish(bandit).grid.runs) == list(before.runs)
    assert jobs(bandit)[4:] == ["evaluate"] * 2
    with pytest.raises(UserError, match="nothing to keep"):
        keep(bandit, evaluate_again=True)


def test_a_second_keep_reaches_across_an_edit_that_finished_no_run(bandit, finish):
    before = finish(bandit).grid
    edit(bandit, "return 0, {}", "return 0, dcit()")
    (crashed := bandit.study()).freeze()
    for run in crashed.grid.runs.values():
        run.paths.folder.mkdir()
    edit(bandit, "dcit", "dict")
    keep(bandit)
    keep(bandit, evaluate_again=True)
    assert "will be trained again" in said(bandit)
    keep(bandit)
    assert (list(bandit.grid().runs), said(bandit)) == (list(before.runs), "")
    assert bandit.grid().evaluation_key != before.evaluation_key


def test_the_report_says_that_kept_trials_are_not_scored_again(bandit, finish):
    bandit.edit(tuning={"trials": 2, "budget": 1000, "episodes": 1, "space": {"gamma": [0.5, 0.9]}})
    finish(bandit)
    rewrite(bandit)
    keep(bandit, evaluate_again=True)
    kept = finish(bandit).stats().disclosures[0]
    assert kept.startswith("The runs of a and b were kept")
    assert "Finished tuning trials kept their old scores" in kept


def test_trials_alone_are_not_said_to_be_evaluated_again(bandit, finish):
    bandit.edit(tuning={"trials": 2, "budget": 1000, "episodes": 1, "space": {"gamma": [0.5, 0.9]}})
    (study := bandit.study()).freeze()
    tune.trial(study, next(iter(study.grid.trials)), 1, 0)
    rewrite(bandit)
    keep(bandit, evaluate_again=True)
    kept = finish(bandit).stats().disclosures[0]
    assert kept.startswith("The runs of the tuning of a were kept")
    assert "kept their old scores" in kept and "evaluated again" not in kept


def test_data_files_baselines_trials_and_suites_are_kept(bandit, finish):
    bandit.edit(
        data_files=["pay.json"],
        baselines=["random"],
        suite={"one": {"environment": {"max_episode_steps": 2}}},
        tuning={"trials": 2, "budget": 1000, "episodes": 1, "space": {"gamma": [0.5, 0.9]}},
    )
    before = finish(bandit).grid
    (bandit.folder / "pay.json").write_text(json.dumps([0, 1], indent=2))
    assert "4 tuning runs of a and b" in said(bandit)
    assert keep(bandit).changed == ["the file pay.json"]
    assert names(bandit.grid()) == names(before)


@pytest.mark.slow
def test_the_command(finished):
    rewrite(finished)
    assert "--why is empty" in finished.cli("keep", "plan.yaml", "--why", " ", succeeds=False)
    printed = finished.cli("keep", "plan.yaml", "--why", "Only style")
    assert "Kept the runs of a and b" in printed
    assert "after results existed" in printed
