"""`rltrials.analyze` on arrays, DataFrames and files."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import rltrials
from rltrials import UserError

ROOT = Path(__file__).parents[2]
DIAMOND = ROOT.parent / "shared/data/atari100k-diamond/DIAMOND.json"
H1 = [{"id": "H1", "arm": "new", "beats": "old"}]
QUICK = {"resamples": 100}


def scores(*shape, mean=0.0, seed=0):
    return np.random.default_rng([seed, *shape]).normal(mean, 1, shape)


def arms(*shape):
    return {"new": scores(*shape, mean=9, seed=1), "old": scores(*shape)}


def table(arrays, tasks, steps):
    rows = [
        (arm, seed, tasks[task], steps[step], score)
        for arm, array in arrays.items()
        for (seed, task, step), score in np.ndenumerate(array)
    ]
    return pd.DataFrame(rows, columns=["arm", "seed", "task", "step", "score"])


def numbers(results):
    """Without what tells of how the scores were read."""
    return {key: it for key, it in results.stats.items() if key not in ("warnings", "sha256")}


@settings(max_examples=10)
@given(
    shape=st.tuples(st.integers(1, 6), st.integers(1, 3), st.integers(1, 3)),
    digits=st.sampled_from([0, 17]),
    fails=st.booleans(),
    options=st.fixed_dictionaries(
        {"independent_tasks": st.booleans(), "lower_is_better": st.booleans()}
    ),
)
def test_arrays_a_dataframe_and_a_file_give_the_same_numbers(shape, digits, fails, options):
    arrays = {arm: array.round(digits) for arm, array in arms(*shape).items()}
    tasks, steps = ["x", "y", "z"][: shape[1]], [10, 25, 90][: shape[2]]
    options |= {"hypotheses": H1, "analysis": QUICK}
    failed = {"old": [0]} if fails else None
    expected = rltrials.analyze(arrays, tasks=tasks, steps=steps, failed=failed, **options)

    frame = table(arrays, tasks, steps)
    if fails:
        frame["run_failed"] = (frame.arm == "old") & (frame.seed == 0)
    by_task = {arm: dict(zip(tasks, it.swapaxes(0, 1), strict=True)) for arm, it in arrays.items()}
    shuffled = frame.sort_values(["step", "score"]).set_index(["task", "arm"])
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "my scores.csv"), index=False)
        for form in (frame, shuffled, path, expected.scores):
            assert numbers(rltrials.analyze(form, **options)) == numbers(expected)
    again = rltrials.analyze(by_task, tasks=tasks, steps=steps, failed=failed, **options)
    assert numbers(again) == numbers(expected)


def test_the_tables_hold_what_stats_json_does(tmp_path):
    arrays = arms(6, 2)
    study = rltrials.analyze(arrays, tasks=["x", "y"], hypotheses=H1)
    assert study.save(tmp_path / "out") == tmp_path / "out/report.html"
    stats = json.loads((tmp_path / "out/stats.json").read_text())

    assert study.arms.loc["old", "mean"] == pytest.approx(arrays["old"].mean(), abs=1e-6)
    assert study.tasks.loc[("new", "y"), "mean"] == pytest.approx(arrays["new"][:, 1].mean())
    assert (study.arms.index.name, study.comparisons.index.name) == ("arm", "id")
    assert study.comparisons.loc["H1", "verdict"] == "better"
    as_json = json.loads(study.comparisons.to_json(orient="index", double_precision=15))
    assert as_json["H1"].keys() >= stats["comparisons"][0].keys() - {"id"}
    for name in ("iqm_ci", "mean_ci"):
        assert list(study.arms.loc["new", name]) == stats["arms"]["new"][name]

    loaded = rltrials.load(tmp_path / "out")
    assert type(loaded) is type(study) is rltrials.Results
    assert loaded.arms.equals(study.arms) and loaded.comparisons.equals(study.comparisons)
    loaded.save(tmp_path / "copy")
    for name in ("report.html", "paper/macros.tex", "paper/figures/aggregate_iqm.pdf"):
        assert (tmp_path / "copy" / name).read_bytes() == (tmp_path / "out" / name).read_bytes()
    with pytest.raises(UserError, match="already"):
        loaded.save(tmp_path / "out")
    for results in (study, loaded):
        with pytest.raises(UserError, match="no policies"):
            results.policy("new", 0)


def test_the_scores_of_an_analysis_mark_its_held_out_tasks():
    study = rltrials.analyze(arms(3, 2), tasks=["x", "y"], held_out="y", analysis=QUICK)
    assert numbers(rltrials.analyze(study.scores, analysis=QUICK)) == numbers(study)


def test_one_arm_has_an_empty_table_of_comparisons():
    study = rltrials.analyze({"only": [1, 2, 3]})
    assert study.comparisons.verdict.tolist() == [] and study.arms.iqm["only"] == 2


def test_arms_keep_their_order_and_columns_name_tasks():
    frame = pd.DataFrame(scores(5, 2) + np.array([0, 100]), columns=["low", "high"])
    study = rltrials.analyze({"z": frame, "a": frame[["high", "low"]] + 1}, analysis=QUICK)
    assert list(study.arms.index) == ["z", "a"] and list(study.comparisons.index) == ["z against a"]
    assert study.comparisons.task_differences.iloc[0] == {"high": -1, "low": -1}


def test_curves_on_one_task_need_no_axis_for_it():
    arrays = {"new": scores(4, 2), "old": scores(4, 3), "human": scores(4)}
    steps = {"new": [50, 100], "old": [10, 20, 100]}
    study = rltrials.analyze(arrays, steps=steps, analysis=QUICK, baseline="human")
    assert {arm: study.stats["arms"][arm]["curve"]["steps"] for arm in steps} == steps
    assert study.arms["mean"]["old"] == pytest.approx(arrays["old"][:, -1].mean(), abs=1e-6)


@pytest.mark.skipif(not DIAMOND.exists(), reason="DIAMOND's published scores are not at hand")
def test_three_lines_give_the_published_iqm():
    games = json.loads(DIAMOND.read_text())
    study = rltrials.analyze({"DIAMOND": games}, reference_scores="atari", independent_tasks=True)
    assert study.arms.loc["DIAMOND", ["iqm", "mean"]].astype(float).round(3).tolist() == [
        0.641,
        1.459,
    ]
    with pytest.raises(UserError, match="If the axes are swapped"):
        rltrials.analyze({"DIAMOND": list(games.values())})


def test_reference_scores_may_be_a_dict():
    ends = {"x": (0, 10), "y": (100, 300)}
    study = rltrials.analyze({"a": [[5, 200], [10, 300]]}, tasks=["x", "y"], reference_scores=ends)
    assert study.arms["mean"]["a"] == 0.75 and study.tasks["mean"]["a", "y"] == 250


def test_reference_scores_match_however_an_accent_is_stored(tmp_path):
    (path := tmp_path / "r.csv").write_text("task,low,high\nSa\u0308ule,0,8\ntime_pilot,0,4\n")
    study = rltrials.analyze({"a": {"S\xe4ule": [4], "time_pilot": [2]}}, reference_scores=path)
    assert study.arms["mean"]["a"] == 0.5


def test_a_copy_is_no_evidence():
    arrays = {arm: array[[0, 1, 0, 1, 0, 1]] for arm, array in arms(2, 2, 4).items()}
    study = rltrials.analyze(arrays, hypotheses=H1, analysis=QUICK)
    assert study.arms.n.tolist() == [2, 2] and not study.comparisons.supported["H1"]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_failed_run_scores_the_floor(sign):
    arrays = {"new": sign * np.array([7, 8, 9, np.nan]), "old": sign * np.array([2, 3, 4, 5])}
    options = {"failed": {"new": [2, 3]}, "lower_is_better": sign < 0, "hypotheses": H1}
    for rule, floor in (({}, 2), ({"floor": 0}, 0), ({"floor": sign * 3}, 2)):
        study = rltrials.analyze(arrays, analysis=QUICK | rule, **options)
        assert list(study.arms.scores["new"].values()) == [sign * it for it in (7, 8, floor, floor)]
        assert study.comparisons.unfloored["H1"] == ([] if floor == 0 else ["new"])
        assert study.arms.failed["new"] == [2, 3]


@pytest.mark.parametrize("final", [None, "last", "50%"])
@pytest.mark.parametrize("mark", [(20, np.nan), (14, np.nan), (14, 99)])
def test_a_failed_run_may_stop_logging(final, mark):
    whole = table(arms(6, 1, 4), ["x"], [10, 20, 30, 40])
    whole["run_failed"] = (whole.arm == "new") & (whole.seed == 3) & (whole.step > 10)
    short = whole[~whole.run_failed].copy()
    short.loc[99] = ["new", 3, "x", *mark, True]
    options = {"final": final, "analysis": QUICK | {"floor": -9, "score": "area"}}
    expected = rltrials.analyze(whole, **options)
    assert numbers(rltrials.analyze(short, **options)) == numbers(expected)
    assert expected.arms.failed["new"] == [3] and expected.comparisons.snapshots.tolist() == [4]


def test_failed_runs_may_come_from_numpy():
    array, options = scores(5, 3), {"independent_tasks": True, "analysis": QUICK}
    array[[1, 2], [0, 2]] = np.nan
    pairs = rltrials.analyze({"a": array}, failed={"a": [(1, 0), (2, 2)]}, **options)
    found = rltrials.analyze({"a": array}, failed={"a": np.where(np.isnan(array))}, **options)
    assert numbers(found) == numbers(pairs)
    rows = rltrials.analyze({"a": scores(5, 3)}, failed={"a": np.where([0, 1, 1])}, **options)
    assert rows.arms.failed["a"] == [1, 2]


def with_nan(*shape, at):
    array = scores(*shape)
    array[at] = np.nan
    return array


GAMES = scores(5, 26) + 10 * np.arange(26)
LONG = table({"bad": scores(5, 2, 1)}, ["x", "y"], [1])[["seed", "task", "score"]]
TWO = {"tasks": ["x", "y"]}


@pytest.mark.parametrize(
    ("bad", "options", "cause"),
    [
        (scores(5, 3), {}, r"bad has the shape \(5, 3\), and good has \(5, 2\)"),
        (scores(2, 5), {}, r"bad has the shape \(2, 5\).*swapped"),
        (scores(2, 5), TWO, r"bad has the shape \(2, 5\).*2 tasks are named.*transpose\(1, 0\)"),
        (scores(5, 4, 2), TWO, r"bad has the shape \(5, 4, 2\).*transpose\(0, 2, 1\)"),
        (scores(5), {}, r"bad has the shape \(5,\)"),
        (scores(2), TWO, r"bad has the shape \(2,\).*\(seeds, 2\)"),
        (scores(5, 2, 3), {}, "good has no axis for steps, and that of bad has one"),
        (scores(5, 2, 3, 1), {}, r"bad has the shape \(5, 2, 3, 1\). It needs"),
        (3.0, {}, r"bad has the shape \(\)"),
        ([], {}, "bad has the shape .* no seeds"),
        ([[1, 2], [3]], {}, r"bad is ragged: bad\[0\] has a length of 2, and bad\[1\] .* of 1"),
        (np.array([np.ones(2), np.ones(3)], dtype=object), {}, "bad is ragged"),
        ([[1, 2], [3, "4"]], {}, r"bad\[1, 1\] is '4', which is not a number"),
        (scores(5, 2) + 1j, {}, "bad.* is not a number"),
        (with_nan(5, 2, at=(3, 1)), TWO, r"bad\[3, 1\]: bad seed 3 on y has NaN.*\[\(3, 'y'\)\]"),
        (with_nan(5, 2, at=3), TWO, r"has NaN.*'bad': \[3\]"),
        (dict(enumerate(scores(2, 30))), {}, "bad has the key or column '0', where tasks are"),
        ({"cost": [1, 2], "return": [3, 4]}, {}, "bad has the key or column 'return'"),
        (LONG.pivot(index="task", columns="seed"), {}, "bad has task where seeds are expected"),
        (pd.DataFrame(scores(5, 2)).rename_axis(columns="step"), {}, "step where tasks are"),
        (LONG.set_index(["seed", "task"]).score, {}, "bad has seed and task where seeds are"),
        (scores(5, 2), {"tasks": {"x", "y"}}, "A set has no order"),
        (scores(5, 2), {"failed": {"bad": [0, 0, 1, 0, 0]}}, "bad lists 0 twice"),
        (scores(5, 2), {"step": "1k"}, "`step='1k'` must be a number"),
        (scores(5, 2), {"best": "1"}, "`best='1'` must be a finite number"),
        ([[1, 2], [None, 4]], {}, r"bad\[1, 0\]: .* has NaN"),
        (np.ma.masked_less([[1, 2], [3, 4]], 2), {}, r"bad\[0, 0\]: .* has NaN"),
        ([[1, 2], [3, np.inf]], {}, r"bad\[1, 1\]: .* an infinite score"),
        ({"x": [1, 2], "q": [3, 4]}, TWO, "bad names its own tasks, and `tasks` differs in q; y"),
        (scores(5, 2), {"failed": {"bad": [5]}}, "failed: bad has no run 5"),
        (scores(5, 2), {"failed": {"bda": [0]}}, "no arm 'bda'. Did you mean 'bad'"),
        (scores(5, 2), TWO | {"steps": [1, 2]}, "`steps` are named, but good has no axis"),
        (scores(5, 2), {"steps": [2, 1]}, "whole numbers that rise"),
        (scores(5, 2), {"tasks": ["x", "X"]}, "Two tasks are named 'x'"),
        (scores(5, 2), {"wide": True}, "`wide` says how to read a table"),
        (scores(5, 2), {"baselines": ["bad"]}, "no option 'baselines'. Did you mean 'baseline'"),
        (scores(5, 2), {"alpha": 0.1}, r"`analysis=\{'alpha': 0.1\}`"),
        (scores(5, 2), {"hypotheses": H1}, "hypothesis H1: unknown arm 'new'"),
        (scores(5, 2), {"analysis": {"over": "seeds_and_questions"}}, "a question on every row"),
        (scores(5, 2), {"analysis": {"floor": {"cost": 0}}}, "no hypothesis is about 'cost'"),
        (scores(5, 2), {"reference_scores": {"0": (1, 1)}}, "a low score and a higher one"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_arm_and_the_cause(bad, options, cause):
    with pytest.raises(UserError, match=cause):
        rltrials.analyze({"good": scores(5, 2, seed=1), "bad": bad}, **options)


def test_curves_of_arrays_are_whole_and_equally_long():
    with pytest.raises(UserError, match="a seed 1 on 0 has NaN at step 2"):
        rltrials.analyze({"a": with_nan(3, 1, 4, at=(1, 0, 1))})
    with pytest.raises(UserError, match="b seed 0 on 0 has 19 steps, and a seed 0 on 0 has 20"):
        rltrials.analyze({"a": scores(3, 1, 20), "b": scores(3, 1, 19)})


def test_swapped_axes_are_told_by_the_scores():
    with pytest.raises(UserError, match=r"a has the shape \(26, 5\).*swapped.*`tasks=`"):
        rltrials.analyze({"a": GAMES.T, "b": GAMES.T + 1})
    assert rltrials.analyze({"a": GAMES.T}, tasks=list("vwxyz"), analysis=QUICK).arms.n["a"] == 26
    square = scores(8, 8) + 10 * np.arange(8)  # Transposed, it may also be of lucky seeds.
    for array, doubted in ((square, False), (square.T, True)):
        study = rltrials.analyze({"a": array}, tasks=range(8), analysis=QUICK)
        assert ("swapped" in study.warnings[0]) == doubted


def test_a_dataframe_takes_the_options_of_a_file_and_its_advice_names_keywords():
    frame = table(arms(3, 1, 2), ["x"], [5, 10]).rename(columns={"arm": "agent"}).assign(cost=1.0)
    with pytest.raises(UserError, match=r"It holds .*cost.*`metric=`"):
        rltrials.analyze(frame)
    with pytest.raises(UserError, match=r"add `columns=\{'arm': 'agent'\}`"):
        rltrials.analyze(frame, "score")
    options = {"metric": "score", "columns": {"arm": "agent"}, "analysis": QUICK}
    assert rltrials.analyze(frame, step=5, **options).arms.step.tolist() == [5, 5]
    frame.loc[3, "score"] = np.nan
    with pytest.raises(UserError, match="the DataFrame, row 3: new seed 1 has no finite score"):
        rltrials.analyze(frame, **options)


def test_a_hypothesis_may_be_about_another_column():
    frame = table(arms(6, 1, 2), ["x"], [5, 10]).rename(columns={"score": "Return"})
    frame = pd.concat(
        [frame.assign(cost=frame.Return + 20, split="test"), frame.assign(split="dev")]
    )
    claims = [
        {"id": "R", "arm": "new", "beats": "old", "metric": "return"},
        {"id": "C", "arm": "new", "beats": "old", "metric": "cost"},
        {"id": "L", "arm": "old", "at_most": 25, "metric": "cost"},
    ]
    options = {"hypotheses": claims, "where": {"split": "test"}, "analysis": QUICK}
    study = rltrials.analyze(frame, lower_is_better="cost", **options)
    assert study.comparisons.verdict.tolist() == ["better", "worse", "within_limit"]
    assert (study.scores["cost"] - study.scores["return"]).round(9).unique().tolist() == [20]

    frame["run_failed"] = (frame.arm == "old") & (frame.seed == 0)
    assert not rltrials.analyze(frame, **options).comparisons.supported["L"]
    with pytest.raises(UserError, match="about 'cost', but arrays hold one metric"):
        rltrials.analyze(arms(3), hypotheses=claims[1:])


def test_nothing_is_printed_written_or_changed_unless_asked(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    arrays, state = arms(5, 2, 3), dict(dict.items(matplotlib.rcParams))
    before = {arm: array.copy() for arm, array in arrays.items()}
    study = rltrials.analyze(arrays, failed={"old": [1]}, analysis=QUICK)
    ax = Figure().subplots()
    assert study.plot("sample_efficiency", ax=ax) is ax.figure and ax.lines
    assert study.plot("aggregate_iqm")._repr_png_()[0].startswith(b"\x89PNG")
    assert "new" in repr(study) and not any(tmp_path.iterdir())

    study.save("out")
    (tmp_path / "out/paper/scores.tex").write_text("mine")
    with pytest.warns(UserWarning, match=r"scores\.tex was edited"):
        study.save("out")
    assert (tmp_path / "out/paper/scores.tex").read_text() == "mine"
    assert capfd.readouterr() == ("", "") and dict(dict.items(matplotlib.rcParams)) == state
    assert all(np.array_equal(arrays[arm], before[arm]) for arm in arrays)


def test_saving_replaces_no_file_of_the_user(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(UserError, match="did not write"):
        rltrials.analyze(arms(3)).save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_the_display_keeps_names_as_text():
    study = rltrials.analyze({"<b>new": [5, 6, 7, 8], "old": [1, 2, 3, 4]}, labels={"old": "Prior"})
    page = study._repr_html_()
    assert "\x02" not in repr(rltrials.analyze({"two\nlines": [1, 2], "b": [3, 4]}))
    assert "Prior" not in page + repr(study)  # The table has the names that the sentences have.
    assert "&lt;b&gt;new scored better" in page and "<b>" not in page


def test_a_first_analysis_imports_nothing_heavy():
    code = """
import sys, rltrials
study = rltrials.analyze({"a": [1, 2, 3], "b": [2, 3, 4]})
study.arms, study.comparisons, repr(study), study._repr_html_()
print(*{"torch", "snakemake", "matplotlib"} & sys.modules.keys())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("\n", "")
