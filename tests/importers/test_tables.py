import json
from pathlib import Path

import numpy as np
import pytest

from rltrials.api.settings.base import validate
from rltrials.errors import UserError
from rltrials.importers import files
from rltrials.importers.reading import read_logs
from rltrials.importers.source import LogFlags, LogSource

CURVES = {("a", "1", ""): ([10, 20], [1, 2]), ("b", "1", ""): ([15], [3])}
LONG = "arm,seed,step,score\na,1,10,1\na,1,20,2\nb,1,15,3\n"
LINES = [
    {"arm": arm, "seed": 1, "step": step, "score": score}
    for arm, step, score in (("a", 10, 1), ("a", 20, 2), ("b", 15, 3))
]
JSONL = "".join(json.dumps(line) + "\n" for line in LINES)
RECORDS = [
    {"method": "a", "config": {"seed": 1}, "layers": [8], "xs": [10, 20], "score": [1, 2.0]},
    {"method": "b", "config": {"seed": 1}, "layers": [8, 8], "xs": [15], "score": [3]},
]
NAMED = {"columns": "arm=method,seed=config.seed,step=xs"}
PAGE = """# Scores by arm and seed

| rate | 0.1 |
|---|---|

| arm | seed | step | score |
|:--|--:|--:|--:|
| `a` | 1 | 10 | 1 |
| a | 1 | 20 | 2 |
| b | 1 | 15 | **3** |

The best is in bold.
"""
CHART = (
    "Step,a_1 - score,a_1 - score__MIN,a_1 - score__MAX,b_1 - _step,b_1 - score\n"
    "10,1,1,1,,\n15,,,,7,3\n20,2,2,2,,\n"
)
MIRRORED_CHART = "\n".join(",".join(line.split(",")[::-1]) for line in CHART.splitlines())


def read(*paths, **options):
    source = validate(LogFlags, {"files": list(map(str, paths)), "key": "score", **options})
    curves, warnings = read_logs(source)
    return {c.run: (c.steps.tolist(), c.values.tolist()) for c in curves}, " ".join(warnings)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("s.csv.gz", LONG, {}),
        ("s.csv", "Scores, 2 arms\n\n" + LONG.replace("arm", "x"), {"columns": "arm=x"}),
        ("s.jsonl", JSONL, {}),
        ("s.json", JSONL, {}),
        ("s.json", {"about": "a paper", "runs": LINES}, {}),
        ("s.json", {key: [line[key] for line in LINES] for key in LINES[0]}, {}),
        ("s.json.gz", RECORDS, NAMED),
        ("s.md", PAGE, {}),
        ("s.md", LONG.replace(",", " | "), {}),
        (
            "s.txt",
            PAGE[PAGE.index("| arm") : PAGE.index("\n\nThe")].replace("`", "").replace("*", ""),
            {},
        ),
        ("s.csv", "step;a;b\n10;1,0;\n15;;3\n20;2;\n", {"wide": True}),
        (
            "s.csv",
            "step,a_1,b_1\n10,1,\n15,,3\n20,2,\n",
            {"wide": True, "run_names": "{arm}_{seed}"},
        ),
        ("s.csv", CHART, {"run_names": "{arm}_{seed}"}),
        ("s.csv", MIRRORED_CHART, {"run_names": "{arm}_{seed}"}),
        ("s.csv", "Name,step,score\na_1,10,1\na_1,20,2\nb_1,15,3\n", {"run_names": "{arm}_{seed}"}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_one_set_of_curves_in_every_form(save, name, content, options):
    assert read(save(name, content), **options)[0] == CURVES


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("s.json", [RECORDS[0] | {"xs": [1]}], NAMED, "record 1: 'xs' has 1 values"),
        (
            "s.json",
            [RECORDS[0] | {"map": "pong"}, RECORDS[0] | {"map": "go", "xs": [11, 21]}],
            NAMED,
            "both curves of a seed 1. If a key names their tasks",
        ),
        ("s.json", [1, 2], {}, "record 1: expected an object"),
        ("s.jsonl", JSONL.replace("20,", "20"), {}, "line 2: not valid JSON"),
        ("s.md", PAGE + "\n" + PAGE, {}, "line 6 and s.md, line 19 each begin a table"),
        ("s.md", PAGE.replace("| 2 |", "| 2 | 5 |"), {}, "line 9: more cells"),
        ("s.csv", LONG, {"columns": "step=steps"}, "no column 'steps'. Did you mean 'step'"),
        ("s.csv", LONG, {"columns": "agent=arm"}, "'agent' cannot stand before"),
        ("s.csv", LONG, {"final": "0.1"}, "expected `last` or a share"),
        ("s.csv", "arm,seed,score\na,1,1\na,1,2\n", {"final": "last"}, "needs the step"),
        ("s.csv", "arm,score\na,1\n", {}, "nothing names the seed. Add a column `seed`"),
        ("s.csv", "game,a,b\npong,1,2\n", {"wide": True}, "add `--columns task=game`"),
        ("s.csv", "a,a\n1,2\n", {"wide": True}, "two columns are named 'a'"),
        ("s.csv", LONG, {"wide": True}, "Leave out `--wide`"),
        ("s.csv", "1,2\n3,4\n", {"wide": True}, "no header"),
        ("s.csv", CHART, {"run_names": "{arm}-{seed}"}, "'a_1' does not fit"),
        ("s.csv", CHART.replace("b_1", "a_01"), {"run_names": "{arm}_{seed}"}, "the same arm"),
        ("s.csv", CHART.replace("7,3", "7,"), {}, "no score for b_1"),
        ("s.csv", CHART.replace("a_1", "algo: a").replace("1,1,1", "1,0,2"), {}, "Turn off group"),
        ("s.csv", CHART.replace("Step", "Relative Time (Process)"), {}, "the x axis is not a step"),
        ("s.csv", b"\x1f\x8b\x08\0\0\0\0\0\0\x03+", {}, "is damaged"),
        ("s.jsonl", JSONL + '{"arm": "b", "se', {}, "line 4: not valid JSON"),
        ("s.csv", "Name,State,arm,seed,score\nx,crashed,a,1,1\n", {}, r"x \(crashed\)"),
        ("s.csv", "arm,seed,step,game,score\na,1,1,x,1\na,1,2,y,1\n", {}, "task=game"),
        ("s.csv", ",a,b\npong,1,2\ngo,3,4\n", {"wide": True}, "no heading holds pong, go"),
        ("s.csv", "arm,seed,run,step,score\na,1,7,1,1\na,1,7,2,1\na,1,8,2,5\n", {}, "in run"),
        ("s.npz", "no archive", {}, "is no NumPy file"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(save, name, content, options, message):
    with pytest.raises(UserError, match=message):
        read(save(name, content), **options)


@pytest.mark.parametrize(
    ("content", "options", "score"),
    [
        ("arm seed score\na 1 1.234\n", {}, None),
        ("arm seed step score\na 1 5.000 1.234\n", {}, None),
        ("arm seed layers score\na 1 64,64 1.234\n", {}, None),
        ("a b\n1.234 2.345\n", {"wide": True}, None),
        ("arm seed score\na 1 1.234\n", {"decimal": ","}, 1234),
        ("arm seed rate score\na 1 0.001 1.234\n", {}, 1.234),
        ("arm seed step score\na 1 5000 1.234\n", {}, 1.234),
        ("step a b\n50 1.234 2.345\n", {"wide": True}, 1.234),
    ],
)
def test_three_decimals_between_tabs_need_a_sign_of_a_program(save, content, options, score):
    file = save("s.csv", content.replace(" ", "\t"))
    if score is None:
        with pytest.raises(UserError, match="could be a decimal"):
            read(file, **options)
    else:
        assert read(file, **options)[0]["a", "1", ""][1] == [score]


@pytest.mark.parametrize("rest", ["36.9,66.5", "12.3,22.17", "12.3,22.2\n2.1,3.1"])
def test_a_row_of_totals_without_a_label_is_refused(save, rest):
    content = f"a,b\n10.1,20.7\n14.3,25.7\n12.5,20.1\n\n{rest}\n"
    with pytest.raises(UserError, match=r"line 6.* is the (sum|mean) of those above"):
        read(save("s.csv", content), wide=True)


@pytest.mark.parametrize(
    "rows", ["1,4 2,5 3,9", "500,0 500,0 500,0", "0.8,0.1 1,0.3 0.9,0.2", "1.25,7 3.75,90 2.5,8"]
)
def test_a_run_that_is_average_by_chance_counts(save, rows):
    assert len(read(save("s.csv", "\n".join(["a,b", *rows.split()])), wide=True)[0]) == 6


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("arm,seed,score\na,1,1\na,2,2\nŚrednia,,1.5\n", "arm 'Średnia'"),
        ("arm,seed,score\na,1,1\na,2,2\na,Średnia,1.5\n", "seed 'Średnia'"),
        ("arm,seed,score\na,1,1\na,2,2\nmean,,9\n", "arm 'mean'"),
        ("arm,seed,score\na,x,1\na,y,2\na,Mean,1.5\n", "seed 'Mean'"),
        ("arm,seed,score\na,1,1\na,2,4\nTotal,3,5\n", "arm 'Total'"),
        ("arm,seed,task,score\na,1,x,1\na,1,avg,1\na,2,x,1\na,2,avg,1\n", "task 'avg'"),
        ("seed,a,b\n1,1,5\n2,2,7\nmean,1.5,6\n", "seed 'mean'"),
        ("seed,a,b,mean\n1,1,5,3\n2,2,7,4.5\n", "arm 'mean'"),
    ],
)
def test_totals_are_refused(save, content, name):
    with pytest.raises(UserError, match=f"{name} looks like a summary"):
        read(save("s.csv", content), wide=content.startswith("seed"))


def test_an_arm_with_several_runs_may_be_named_like_a_total(save):
    assert len(read(save("s.csv", "arm,seed,score\nmax,1,1\nmax,2,2\nhuman,,7\n"))[0]) == 3


def test_the_episodes_of_a_wide_table_are_no_seeds(save):
    curves, _ = read(save("s.csv", ",episode,a\n0,1,5\n1,2,7\n"), wide=True)
    assert curves == {("a", "1", ""): ([0, 0], [5, 7])}


def test_a_wide_table_of_json_and_one_whose_columns_differ_in_length(save):
    curves, warnings = read(save("s.csv", "a,b\n1,3\n2,\n"), wide=True)
    assert (set(curves), warnings) == ({("a", "1", ""), ("a", "2", ""), ("b", "1", "")}, "")
    save("ours.json", {"Pong": [1, 2], "Alien": [3, 4]})
    curves, _ = read("{arm}.json", wide=True, run_names="{task}")
    assert curves["ours", "2", "Alien"] == ([0], [4])


def rows_with(columns, cells):
    """Two arms of two seeds, with a row for each of `cells` in each run."""
    random = np.random.default_rng(0)
    rows = [
        f"{arm},{seed},{cell},{random.integers(500)},{random.integers(2)},{score}\n"
        for arm in "ab"
        for seed in (1, 2)
        for score, cell in enumerate(cells)
    ]
    return f"arm,seed,{columns},length,success,score\n" + "".join(rows)


@pytest.mark.parametrize(
    ("columns", "cells", "advice", "mean"),
    [
        ("game", ["pong", "go"], "--columns task=game", 0.5),
        ("game,frame", ["go,2", "go,1", "pong,2", "pong,1"], "--columns task=game,step=frame", 1),
    ],
)
def test_an_unused_column_that_tells_rows_apart(save, follow, columns, cells, advice, mean):
    followed, stats = follow(save("s.csv", rows_with(columns, cells)), "score")
    assert (followed, stats.arms["a"].mean) == ([advice], mean)


def test_a_setting_can_be_part_of_the_arm(save, analyze):
    save("s.csv", rows_with("rate", [0.1, 0.01]))
    with pytest.raises(UserError, match=r"`--columns arm=arm\+rate`"):
        analyze("s.csv --metric score")
    assert analyze("s.csv --metric score --columns arm=arm+rate").arms["b 0.01"].mean == 1


def test_rows_without_steps_are_episodes_only_if_nothing_else_differs(save, analyze):
    save("s.csv", ",arm,seed,score\n0,a,1,1\n1,a,1,3\n")
    stats = analyze("s.csv --metric score")
    assert stats.arms["a"].mean == 2
    assert "averaged as episodes, as for a seed 1 in s.csv, line 2" in stats.warnings[0]
    save("s.csv", rows_with("note", ["x"] * 5))
    with pytest.raises(UserError, match=r"differ in length, success.*episode=length\+success"):
        analyze("s.csv --metric score")
    assert analyze("s.csv --metric score --columns episode=length+success").arms["a"].mean == 2


def test_along_a_curve_episodes_may_differ_in_length_but_not_in_a_setting(save, analyze):
    cells = [f"{step},2024-01-0{episode}" for step in (1, 2, 3) for episode in (1, 2)]
    save("s.csv", rows_with("step,date", [f"{cell} 10:0{n}" for n, cell in enumerate(cells)]))
    assert analyze("s.csv --metric score").arms["a"].mean == 4.5
    save("s.csv", rows_with("step,rate", [f"{step},{r}" for step in (1, 2, 3) for r in (0, 0.1)]))
    with pytest.raises(UserError, match="differ in rate"):
        analyze("s.csv --metric score")


def test_words_that_take_turns_are_refused_and_those_that_follow_each_other_are_not(save):
    save("s.csv", "arm,seed,step,type,score\na,1,1,train,1\na,1,2,eval,9\na,1,3,train,2\n")
    with pytest.raises(UserError, match="differ in type"):
        read("s.csv")
    save("s.csv", "arm,seed,step,stage,score\na,1,1,easy,1\na,1,2,easy,9\na,1,3,hard,2\n")
    assert read("s.csv")[0]["a", "1", ""] == ([1, 2, 3], [1, 9, 2])


def test_a_plan_is_advised_in_its_own_words(save):
    save("old/s.csv", rows_with("frame", [1, 2]))
    with pytest.raises(UserError, match=r'add `columns: {"step": "frame"}`'):
        read_logs(LogSource(files="s.csv", key="score"), Path("old"))


@pytest.mark.parametrize("name", ["s.csv.gz", "s.json.gz", "events.out.tfevents.1.gz", "s.npz"])
def test_the_size_limit_holds_after_unpacking(save, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    path = save(name, LONG * 1000)
    if name == "s.npz":
        np.savez_compressed(path, timesteps=np.zeros(2000), score=np.zeros(2000))
    assert path.stat().st_size < 1000
    with pytest.raises(UserError, match="over the limit"):
        read(path)
