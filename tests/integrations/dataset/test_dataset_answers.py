"""Answers are stored as they come, are reused only while they hold, and can be read."""

import csv
import gzip
import io
import json
import multiprocessing
import os
import re
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rltrials
from rltrials.analysis.answers import grouped
from rltrials.api.user_code import forget_modules
from rltrials.errors import Stopped, UserError
from rltrials.jobs.estimate_cost import estimate_cost
from rltrials.jobs.evaluate import evaluate
from rltrials.jobs.replay import replay
from rltrials.jobs.stopping import StopRequest
from rltrials.report.answer_tables import lengths
from rltrials.verify.folder import verify
from rltrials.watch.dashboard.answers import as_csv, selected

CORRECT = """
def correct(completions, answer, **kwargs):
    return [float(text == str(right + {off})) for text, right in zip(completions, answer)]
"""


@pytest.fixture
def plan(sums, monkeypatch, tmp_path):
    """`written()` gives what policies have done since it was last called."""
    monkeypatch.setenv("WRITTEN", str(log := tmp_path / "written"))
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    shutil.copy(Path(__file__).with_name("writer.py"), sums.folder)
    (sums.folder / "marks.py").write_text(CORRECT.format(off=0))
    sums.plan["environment"]["rewards"] = {"marks:correct": 1}
    sums.plan["arms"] = {"taught": {}}
    sums.edit(learner={"kind": "writer:Writer"}, seeds=[1], hypotheses=[])

    def written():
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return lines

    sums.written = written
    yield sums
    forget_modules()


@pytest.fixture
def answers(plan, finish):
    def run(**changes):
        forget_modules()
        plan.edit(**changes)
        for outdated in plan.results.glob("protocol-*"):  # As the controller does.
            outdated.unlink()
        plan.finished = finish(plan)
        return rltrials.load(plan.results).answers

    return run


def asked(lines):
    return [line for line in lines if "+" in line]


def test_the_table_has_a_row_for_each_answer(plan, answers):
    table = answers(snapshots=2, evaluation={"samples": 2})
    assert list(table) == [
        *("arm", "seed", "step", "task", "episode", "sample", "turn", "system", "prompt"),
        *("answer", "tokens", "truncated", "correct", "return", "data.answer", "data.first"),
    ]
    lines = plan.written()
    assert len(table) == len(asked(lines)) == 3 * 3 * 24
    assert lines.count("load") == lines.count("close") == 6
    final = table.query("arm == 'taught' and step == 4 and sample == 0").set_index("prompt")
    shown = ["episode", "answer", "tokens", "truncated", "correct", "data.answer"]
    assert final.loc["6+2", shown].tolist() == [13, "8", 2, False, 1, 8]
    assert final.loc["7+1", shown].tolist() == [14, "turn 1, 0.000", 9, True, 0, 8]
    scores = rltrials.load(plan.results).scores.set_index(["arm", "step"])
    for column, own in (("correct", "sample == 0"), ("correct_sampled", "sample > 0")):
        means = table.query(own).groupby(["arm", "step"]).correct.mean()
        assert means.to_dict() == pytest.approx(scores[column].to_dict())


def test_a_new_or_corrected_reward_generates_nothing(plan, answers):
    def run(**changes):
        table = answers(**changes)
        for shown in plan.finished.grid.replayed():
            replay(plan.finished, shown.name, 1, 0)
        return table

    before = run(evaluation={"samples": 2})
    plan.written()
    (plan.folder / "marks.py").write_text(CORRECT.format(off=1))
    after = run(environment={"rewards": {"pupil:tidy": 0}})
    assert plan.written() == []
    assert after.answer.equals(before.answer)
    assert after.tidy.equals(before.correct) and before.correct.any() and not after.correct.any()


def edit_code(plan):
    file = plan.folder / "writer.py"
    file.write_text(file.read_text().replace('f"turn', 'f"Turn'))


def edit_questions(plan):
    plan.write_sums("test.jsonl", [(a, b + (a > 8)) for a in range(12) for b in (1, 2)])


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ({"learner": {"knows": 3}}, 4 * 24),
        ({"evaluation": {"temperature": 0.5}}, 2 * 24),
        ({"evaluation": {"samples": 2}}, 2 * 24),
        ({"budget": 6}, 2 * 24),
        (edit_code, 4 * 24),
        (edit_questions, 4 * 6),
    ],
)
def test_after_any_change_the_answers_are_those_of_a_fresh_study(plan, answers, change, count):
    answers(evaluation={"samples": 1})
    plan.written()
    changed = answers(**(change(plan) or {} if callable(change) else change))
    assert len(asked(plan.written())) == count
    shutil.rmtree(plan.results)
    pd.testing.assert_frame_equal(changed, answers())


def test_a_policy_that_is_given_its_environment_answers_again(plan, answers):
    answers(learner={"kind": "writer:Peeker"})
    plan.written()
    answers(environment={"rewards": {"pupil:tidy": 0}})
    assert len(asked(plan.written())) == 2 * 24


def test_answers_of_other_packages_are_not_reused(plan, answers):
    answers()
    plan.written()
    (file,) = plan.results.glob("baselines/*/*/completions/*")
    file.write_text(re.sub(r'"numpy":"[^"]+"', '"numpy":"1.0"', file.read_text()))
    answers(environment={"rewards": {"marks:correct": 2}})
    assert len(asked(plan.written())) == 24


@pytest.mark.parametrize("turns", [1, 3])
def test_a_killed_evaluation_goes_on_where_it_stopped(plan, answers, monkeypatch, turns):
    plan.write_sums("test.jsonl", [(a, 1) for a in range(70)])
    if turns > 1:
        plan.plan["environment"] = {"kind": "writer:Chains"}
        plan.edit(metric="return", evaluation={"episodes": 70})
    whole = answers(learner={"temperature": 1}, evaluation={"actions": "sampled"})
    plan.written()
    shutil.rmtree((base := plan.run_paths("base", 1)).folder)

    def killed():
        os.environ["KILLED_AT"] = str(45 * turns)
        evaluate(plan.study(), base.name, 1, 0)

    (process := multiprocessing.get_context("fork").Process(target=killed)).start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    (file,) = base.folder.glob("completions/*")
    file.write_bytes(file.read_bytes()[:-9])  # As after a loss of power.

    pd.testing.assert_frame_equal(answers(), whole)
    # An episode's earlier turns are asked again, since the policy may remember them.
    assert len(asked(plan.written())) - 70 * turns == (1 if turns == 1 else 1 + 32 + 5)


def test_a_job_whose_time_is_up_leaves_between_batches(plan, play_out, monkeypatch):
    plan.write_sums("test.jsonl", [(a, 1) for a in range(70)])
    study, base = plan.study(), plan.run_paths("base", None)
    monkeypatch.setattr(StopRequest, "reason", lambda self: "requeued")
    for _ in range(2):
        with pytest.raises(Stopped):
            evaluate(study, base.name, 1, 0)
        assert len(asked(plan.written())) == 32
    evaluate(study, base.name, 1, 0)
    assert len(asked(plan.written())) == 6


def test_answers_outlive_a_reward_that_crashes(plan, answers):
    (plan.folder / "marks.py").write_text(CORRECT.format(off="1 / 0"))
    with pytest.raises(UserError, match="division by zero"):
        answers()
    (plan.folder / "marks.py").write_text(CORRECT.format(off=0))
    assert len(answers()) == len(asked(plan.written())) == 2 * 24


def test_samples_can_be_left_to_the_final_snapshot(plan, answers, write_up):
    evaluation = {"samples": 2, "pass_at": 2, "final_samples_only": True}
    plan.edit(arms={"taught": {"learner": {"diverges_with": 3}}}, seeds=[1, 2, 3], snapshots=2)
    table = answers(evaluation=evaluation, metric="correct_sampled")
    assert table.query("seed == 1").groupby("step").size().to_dict() == {0: 72, 2: 24, 4: 72}
    scores = rltrials.load(plan.results).scores.query("seed < 3")
    assert scores.correct_pass_at_2.isna().equals(scores.step == 2)
    write_up(plan.finished)
    assert not verify(plan.results, plan.finished, ["taught/1"]).faults
    with pytest.raises(UserError, match="need correct_sampled at every snapshot"):
        plan.grid(analysis={"score": "area", "over": "seeds"})


def test_an_edited_table_is_refused(plan, answers):
    answers()
    (file,) = plan.results.glob("runs/*/*/answers-*/*")
    file.write_bytes(gzip.compress(gzip.decompress(file.read_bytes()).replace(b"turn 1", b"8")))
    with pytest.raises(UserError, match="not the table that was written"):
        _ = rltrials.load(plan.results).answers
    assert str(file) in " ".join(verify(plan.results).faults)
    assert lengths(plan.finished, plan.finished.stats()) is None


def test_the_report_splits_scores_by_column_and_all_text_stays_text(plan, answers, write_up):
    kinds = ["<b>sums</b>", "=1+1"]
    rows = (
        {"prompt": f"{a}+1", "answer": a + 1, "<i>kind</i>": kinds[a > 4], "id": f"q{a}"}
        for a in range(20)
    )
    (plan.folder / "test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    table = answers(learner={"marks_up": True, "knows": 0})
    write_up(plan.finished)
    page = (plan.results / "report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and not re.search("<script|<img src=x|<b>|<i>", page)
    text = " ".join(re.sub(r"<[^>]*>", " ", page).split())
    assert "&lt;b&gt;sums&lt;/b&gt; 5 1 0 =1+1 15 0 0" in text and "q7" not in text
    assert "1 to 5 5 1 0 6 to 10 5 0 0" in text
    assert "taught 20 7.25 9 75.0% base 20 9 9 100.0%" in text

    header, *cells = csv.reader(io.StringIO(as_csv(table).decode("utf-8-sig"), newline=""))
    assert len(cells) == 40 and not [it for row in cells for it in row if it.startswith("=")]
    assert cells[-1][header.index("answer")] == f"'{table.answer.iloc[-1]}"


def test_an_earlier_release_has_its_answers_without_their_prompts(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[2] / "release/format-2/dataset.tar.xz", tmp_path)
    study = rltrials.load(tmp_path / "results/dataset")
    table = study.answers
    final = table[table.step == table.groupby("arm").step.transform("max")].query("sample == 0")
    assert final["return"].tolist() == study.episodes["return"].tolist()
    assert table.answer.notna().all() and table.prompt.isna().all() and table["sample"].any()


def test_filters_keep_whole_questions(answers):
    table = answers()

    def firsts(**filters):
        shown = selected(table, "correct", **filters)
        assert len(shown) == 2 * shown.episode.nunique()
        return sorted(set(shown["data.first"]))

    assert firsts(disagree=True) == [2, 3, 4, 5, 6]
    assert firsts(arm="base", score="1") == [0, 1]
    assert firsts(truncated=True) == list(range(2, 12))
    assert firsts(arm="taught", truncated=True, text="11+") == [11]
    assert firsts(score="1", truncated=True) == []


def test_an_estimate_knows_the_disk_that_answers_take(plan, answers):
    plan.write_sums("test.jsonl", [(a, b) for a in range(20) for b in range(20)])
    answers(evaluation={"samples": 3}, baselines=[])
    study = plan.finished
    plan.written()
    cost = estimate_cost(study, study.grid.arms["taught"], seconds=0)
    assert len(asked(plan.written())) == 2 * 8
    files = (it for it in plan.run_folder("taught").rglob("*") if it.is_file())
    assert cost.kept_bytes == pytest.approx(sum(it.stat().st_size for it in files), rel=0.5)


@given(st.lists(st.none() | st.integers(0, 30) | st.floats() | st.text("ab1", max_size=3)))
def test_every_value_falls_into_one_of_few_groups(values):
    groups = grouped(column := pd.Series(values, dtype=object), 5)
    assert groups.isna().equals(column.isna()) and len(groups.cat.categories) <= 5
