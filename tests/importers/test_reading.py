import json

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from rltrials.analysis.infer_design import infer_design
from rltrials.analysis.logs import import_scores
from rltrials.analysis.scores import scores_by_arm
from rltrials.api.environment import Metric
from rltrials.errors import UserError
from rltrials.importers import files
from rltrials.importers.source import LogFlags

CLEAN = "arm,seed,step,mean_return\ncafé,1,1000,1234.5\ncafé,2,1000,-0.25\nb,1,1000,3\n"
EXPECTED = {"b": {"1": 3}, "café": {"1": 1234.5, "2": -0.25}}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read_scores(path, metric, step=None, **options):
    return import_scores(LogFlags(files=str(path), key=metric, **options), step=step)[:2]


def finals(source, **options):
    rows, _ = read_scores(source, "mean_return", **options)
    runs = scores_by_arm(rows, "mean_return", infer_design(rows, Metric("")))
    return {name: dict(zip(a.seeds, a.final[:, 0], strict=True)) for name, a in runs.items()}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="scores.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        GERMAN.replace("1234", "1.234").replace("1000", "1.000"),
        "sep=;\n" + GERMAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", ",,\n\n,,,\n"),
        "Scores by arm and seed\n\n" + CLEAN,
        "Mean return\n," + CLEAN.replace("\n", "\n,"),
        CLEAN.replace("arm,seed,step,mean_return", "Treatment,SEED,Step,Mean Return"),
        CLEAN.replace("1234.5", '"1,234.5"').replace("-0.25", "\u221225%"),
        CLEAN.replace("café,2", "cafe\u0301,2.0").replace("1000", "1e3"),
        CLEAN + "# a second export\n" + CLEAN,
        CLEAN + "B,1,1000,3\nb,1,1000,3\n",
    ],
)
def test_files_as_people_save_them(saved, content):
    assert finals(saved(content)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('arm,seed,mean_return\na,1,"1,234"\n', "line 2: '1,234' could be a decimal"),
        ("arm;seed;mean_return\na;1;7\na;2;1.234\n", "line 3: '1.234' could be a decimal"),
        (GERMAN + "b;2;1000;0.5\n", "line 5, column mean_return: '0.5'"),
        (CLEAN + "b,2,1000,0,5\n", "line 5: 5 cells"),
        (CLEAN + "b,2,1000\n", "line 5: 3 cells"),
        (CLEAN + "b,2,1000,#DIV/0!\n", "line 5, column mean_return"),
        (CLEAN + "b,2,1000,\n", "line 5: b seed 2 has no finite"),
        (CLEAN + "b,,1000,1\n", "line 5: the seed is blank"),
        (CLEAN + ",2,1000,1\n", "line 5: the arm is blank"),
        (CLEAN + "b,2,0.5,1\n", "line 5: the step must be a whole number"),
        ("arm,treatment,seed,mean_return\n", "line 1: the columns 'arm' and 'treatment'"),
        ("arm,seed,mean_retrun\n", "Did you mean 'mean_retrun'"),
        ("arm,seed,mean_return\n", "no rows"),
        ("arm,seed,task,mean_return\na,1,x,1\na,1,y,1\nb,1,x,1\n", "no score for b seed 1 on y"),
        ("arm,seed,mean_return\n" + "".join(f"a{i},1,1\n" for i in range(51)), "limit of 50"),
        ("", "no header"),
        (CLEAN.encode("utf-16")[:-1], "not a text file"),
        (b"PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(saved, content, message):
    with pytest.raises(UserError, match=message):
        finals(saved(content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@given(name=st.text(st.characters(codec="cp1252", exclude_categories=["Cc"]), max_size=4))
@example(name="\u20ac")
@example(name="\xe9\xe9")
@example(name="# coding: cp1252 \xe9")
def test_a_name_survives_in_a_tiny_file_and_at_the_end_of_a_long_one(
    tmp_path_factory, encoding, name
):
    # A few pairs of Windows-1252 letters are also valid UTF-8, and are read as that.
    assume(name.encode("cp1252").decode(errors="ignore").isascii())
    path = tmp_path_factory.getbasetemp() / "encoded.csv"
    for rows in (0, 2000):
        content = "arm,seed,score\n" + "a,1,2\n" * rows + f"{name},1,2\n"
        path.write_bytes(content.encode(encoding))
        assert files.LogFile(path).read_text() == content


def test_a_note_in_another_encoding_stops_nothing(saved):
    rows, _ = read_scores(saved("arm,seed,score,note\na,1,2,\u3001\n".encode("shift_jis")), "score")
    assert rows.values.score.tolist() == [2]


def test_options_settle_what_the_file_cannot(saved):
    doubtful = saved('arm,seed,mean_return\na,1,"1,234"\na,2,\n')
    assert finals(doubtful, decimal=",", censored_at=9) == {"a": {"1": 1.234, "2": 9}}
    assert finals(doubtful, decimal=".", censored_at=9) == {"a": {"1": 1234, "2": 9}}
    ragged = saved(CLEAN + "café,1,2000,7\n")
    assert finals(ragged, step=1000) == EXPECTED
    with pytest.raises(UserError, match="no score until step 1000"):
        finals(ragged, step=999)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_size_limits(saved, monkeypatch, limit):
    monkeypatch.setattr(files, limit, 2)
    with pytest.raises(UserError, match="over the limit"):
        finals(saved(CLEAN))


def test_a_file_per_run_whose_seed_is_the_evaluations(saved, tmp_path):
    for arm, runs in EXPECTED.items():
        for name, score in runs.items():
            saved({"seed": 42, "mean_return": score, "steps": None}, f"{arm}/{name}.json")
    assert finals(tmp_path) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"mean_return": null}', "1.json: a seed 1 has no finite"),
        ('{"mean_return": 1, "mean_return": 2}', "given twice"),
        ('{\n"mean_return": 1,\n}', "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ('{"mean_return": [1, 2]}', "For records or curves, give a path pattern"),
    ],
    ids=lambda value: value[:20],
)
def test_faulty_json_is_named(saved, tmp_path, content, message):
    saved(content, "a/1.json")
    with pytest.raises(UserError, match=message):
        finals(tmp_path)


def test_a_study_folder(saved, evaluated, tmp_path):
    evaluated("runs/a/7-abc", 7, {10: 1, 20: 2})
    saved({"format": 1}, "runs/a/7-abc/attempt-1.json")
    evaluated("baselines/base/0-abc", None, {0: 5})
    assert finals(tmp_path) == {"a": {"7": 2}, "base": {"": 5}}
    assert finals(tmp_path / "runs") == {"a": {"7": 2}}
    rows, episodes = read_scores(tmp_path, "mean_return")
    assert infer_design(rows, Metric("")).baselines == ["base"]
    assert episodes.values.mean_return.tolist() == [5, 2]

    saved({"format": 1}, "runs/a/7-def/attempt-1.json")
    with pytest.raises(UserError, match="7-def has no evaluation"):
        finals(tmp_path)
    evaluated("runs/a/7-def", 7, {10: 9})
    with pytest.raises(UserError, match="both evaluate a seed 7"):
        finals(tmp_path)
