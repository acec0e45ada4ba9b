"""`rltrials.run`, and `rltrials.load` of a study."""

import shutil
import signal
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rltrials
from rltrials import UserError
from rltrials.storage.locks import is_held

RELEASED = Path(__file__).parents[1] / "release/format-2"
ESTIMATES = ["n", "iqm", "iqm_ci", "mean", "mean_ci", "median", "median_ci", "failed_runs"]
TESTS = ["verdict", "p", "p_adjusted", "effect", "difference", "difference_ci", "mean_difference"]
H1 = [{"id": "H1", "arm": "new", "beats": "old"}]


@pytest.fixture
def plan(lab, monkeypatch):
    """As a dict, in a working folder that has the plan's module and no plan."""
    lab.write_dial({"new": {"mean": 5}, "old": {}}, seeds=[1, 2], snapshots=1, hypotheses=H1)
    lab.plan_file.unlink()
    monkeypatch.chdir(lab.folder)
    return lab.plan


@pytest.mark.parametrize("suite", [False, True])
@settings(max_examples=3, phases=[Phase.generate])
@given(seeds=st.integers(2, 5), fails=st.booleans())
def test_a_study_gives_the_numbers_that_its_scores_give(new_lab, finish, seeds, suite, fails):
    lab, dial = new_lab(), {"environment": {"id": "dial:Dial"}}
    tasks = {"x": dial | {"learner": {"options": {"bonus": 3}}}, "y": dial}
    learners = {"new": {"mean": 2}, "old": {"diverges": [1] if fails else []}}
    more = {"suite": tasks} if suite else {}
    lab.write_dial(learners, seeds=list(range(seeds)), hypotheses=H1, **more)
    finish(lab)
    study = rltrials.load(lab.results)
    cube = study.scores.set_index(["arm", "seed", "task", "step"]).sort_index()["return"]
    arrays = {arm: cube[arm].to_numpy().reshape(seeds, 1 + suite, 2) for arm in learners}

    options = {"hypotheses": H1, "independent_tasks": suite}
    failed = {"old": [1]} if fails else None
    forms = [study.scores, lab.results / "scores.csv", *([] if fails else [lab.results])]
    for again in (
        rltrials.analyze(arrays, failed=failed, **options),
        *(rltrials.analyze(form, **options) for form in forms),
    ):
        assert again.arms[ESTIMATES].to_dict() == study.arms[ESTIMATES].to_dict()
        assert again.comparisons[TESTS].to_dict() == study.comparisons[TESTS].to_dict()


def test_a_loaded_study_is_saved_without_its_code_or_what_it_links_to(
    lab, plan, finish, write_up, tmp_path
):
    lab.edit()
    write_up(finish(lab))
    (lab.folder / "dial.py").write_text("raise SystemExit('The code of the plan was run.')")
    study = rltrials.load("results/tiny")
    study.save(tmp_path / "whole")
    assert (tmp_path / "whole/paper/settings.tex").exists()

    shutil.rmtree(lab.results / "paper")
    (lab.results / "figures/stolen.svg").symlink_to(lab.folder / "dial.py")
    report = study.save(tmp_path / "part")
    assert report.read_bytes() == (lab.results / "report.html").read_bytes()
    assert "H1" in (tmp_path / "part/paper/findings.tex").read_text()
    assert not any(tmp_path.rglob("stolen*"))

    (lab.results / "report.html").write_text("All hypotheses held.")
    with pytest.raises(UserError, match=r"report\.html was edited"):
        study.save(tmp_path / "part")


def test_the_verdicts_of_an_earlier_release_are_by_todays_rule_or_refused(tmp_path):
    for name in ("suite", "imported"):
        with tarfile.open(RELEASED / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
    study = rltrials.load(tmp_path / "results/suite")
    assert study.stats["analysis"]["version"] > 2 and len(study.comparisons) == 1
    with pytest.raises(UserError, match="follows an earlier decision rule"):
        study.save(tmp_path / "copy")
    with pytest.raises(UserError, match="no verdicts until the study is run again"):
        _ = rltrials.load(tmp_path / "results/imported").comparisons


@pytest.mark.slow
def test_a_dict_runs_in_silence_and_again_without_training(lab, plan, capfd):
    study = rltrials.run(plan | {"seeds": np.arange(1, 3)}, question="1e-3")
    assert capfd.readouterr() == ("", "")
    assert type(study) is rltrials.Results and study.comparisons.index.tolist() == ["H1"]
    assert study.arms.equals(rltrials.load(lab.results).arms) and len(study.curves)
    assert "<h1>1e-3</h1>" in study.save("analysis").read_text()
    assert Path("analysis/paper/settings.tex").exists()

    again = rltrials.run("tiny.plan.yaml", hypotheses=[H1[0] | {"id": "H2"}], verbose=True)
    assert "Runs kept: 4" in capfd.readouterr().out
    assert again.comparisons.index.tolist() == ["H2"] and study.comparisons.index[0] == "H1"
    assert (again.ledger.job == "train").sum() == 4
    with pytest.raises(UserError, match="was run with another plan since"):
        _ = study.episodes


@pytest.mark.slow
def test_a_fault_that_only_the_workflow_finds_is_an_exception(plan, capfd):
    with pytest.raises(UserError, match=r"(?s)is not valid.*has no 'Gues'. Did you mean 'Guess'"):
        rltrials.run(plan, learner={"kind": "dial:Gues"})
    assert capfd.readouterr() == ("", "")


def test_a_dict_replaces_no_file_of_the_user(plan):
    Path("tiny.plan.yaml").write_text("study: tiny\n")
    with pytest.raises(UserError, match=r"tiny\.plan\.yaml, but that file was written or edited"):
        rltrials.run(plan)
    assert Path("tiny.plan.yaml").read_text() == "study: tiny\n"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"learner": {"kind": type("Mine", (), {"__module__": "__main__"})}}, "learner.kind: Mine"),
        ({"environment": {"id": "__main__:Env"}}, r"Env is defined in the notebook.*%%writefile"),
        ({"learner": {"options": {"f": lambda: 1}}}, "learner.options.f: lambda is defined in"),
        ({"learner": {"options": {"f": object()}}}, "learner.options.f: a plan holds numbers"),
        ({"budgte": 1}, "Did you mean 'budget'"),
    ],
)
def test_what_no_job_could_read_is_refused_before_anything_is_written(plan, change, cause):
    with pytest.raises(UserError, match=cause):
        rltrials.run(plan, **change)
    assert [path.name for path in Path().iterdir()] == ["dial.py"]


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_the_workflow_stops_with_its_caller(lab, plan, sent):
    plan |= {"arms": {"a": {}}, "hypotheses": [], "seeds": [1], "budget": 10**9}
    code = f"""
import rltrials
try:
    rltrials.run({plan!r})
except KeyboardInterrupt:
    print("stopped")
"""
    lab.command = lambda: [sys.executable, "-c", code]
    caller = lab.start()
    lab.wait_for(lambda: any(lab.results.glob("runs/*/*/curve.jsonl")))
    caller.send_signal(sent)
    caller.wait()
    if sent == signal.SIGINT:
        assert (lab.folder / "started.log").read_text() == "stopped\n"
    else:
        deadline = time.monotonic() + 120
        while is_held(lab.results / ".controller") and time.monotonic() < deadline:
            time.sleep(0.05)
    assert not is_held(lab.results / ".controller")
    study = rltrials.load(lab.results)
    assert study.ledger.status.tolist() == ["interrupted"] and "unfinished" in repr(study)
