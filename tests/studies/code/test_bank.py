import ast
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rltrials.api.component import Site
from rltrials.errors import UserError
from rltrials_studies.code.bank import split
from rltrials_studies.code.jsonl import read_jsonl
from rltrials_studies.code.mutations import FAMILIES, canonical, edits
from rltrials_studies.code.settings import TaskBank
from rltrials_studies.code.tasks import read_bundled

DOUBLE = {"code": "def f(x):\n    return x * 2", "visible": ["f(2) == 4"], "hidden": ["f(3) == 6"]}
PAIR = {
    "name": "é",
    "code": "def g(x):\n    return [x, x + 1]",
    "visible": [{"args": [1], "expected": [1, 2]}],
    "hidden": ["assert g(-1) == [-1, 0]"],
}


def write(folder, *lines, name="mine.jsonl"):
    text = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    (folder / name).write_text(text)
    return folder / name


def built(recipe, folder):
    site = Site(folder)
    site.folder(recipe).mkdir()
    recipe.check(site)
    recipe.build(site)
    return {part: recipe.load(site, part) for part in ("training", "held_out")}


@pytest.mark.slow
def test_the_bundled_bank_has_verified_bugs_of_every_family_on_both_sides(sandbox, tmp_path):
    parts = built(TaskBank(), tmp_path)
    assert [len(entries) for entries in parts.values()] == [48, 24]
    entries = [entry for part in parts.values() for entry in part]
    assert len({entry.task.name for entry in entries}) == 72
    for part in parts.values():
        assert {bug.edit.family for entry in part for bug in entry.bugs} == set(FAMILIES)
    for entry in entries:
        task = entry.task
        assert ast.get_docstring(ast.parse(task.code).body[0]) and entry.bugs
        assert len(task.visible) == 2 and len(task.hidden) >= 5
        assert {*(bug.edit for bug in entry.bugs), *entry.harmless} == set(edits(task.code))
        for edit in entry.harmless:  # Our own code, so plain Python can give a second opinion.
            exec(edit.apply(task.code), namespace := {})
            assert all(namespace[task.function](*c.arguments) == c.expected for c in task.cases)


@pytest.mark.parametrize(
    ("line", "family", "expected"),
    [
        ("range(n - 1)", "loop_boundary", {"range(n)", "range(n - 2)"}),
        (
            "range(a, b, c)",
            "loop_boundary",
            {f"range({bounds}, c)" for bounds in ("a + 1, b", "a - 1, b", "a, b + 1", "a, b - 1")},
        ),
        ("x[1:]", "slice_boundary", {"x[2:]", "x[:]", "x[1:-1]"}),
        ("if not a:\n    b", "negated_condition", {"if a:"}),
        ("a < b == c", "wrong_operator", {"a >= b == c", "a <= b == c", "a < b != c"}),
        ("x = [-1, True]", "off_by_one", {"x = [0, True]", "x = [-2, True]"}),
        ("x = 0 ** a", "off_by_one", {"x = 1 ** a", "x = (-1) ** a"}),
        ("def f(a=1) -> Literal[2]:\n    pass", "off_by_one", set()),
        ("min(a, sum(b))", "wrong_builtin", {"max(a, sum(b))", "min(a, len(b))"}),
        ("a, b = c", "swapped_targets", {"b, a = c"}),
        ("def f():\n    if a:\n        return b\n    return c", "dropped_return", {"pass"}),
    ],
)
def test_a_family_edits_every_site(line, family, expected):
    assert {edit.text.strip() for edit in edits(line) if edit.family == family} == expected


@given(st.sampled_from(read_bundled()), st.data())
@pytest.mark.slow
def test_an_edit_stays_canonical_and_another_undoes_it(task, data):
    code = canonical(task.code)
    edit = data.draw(st.sampled_from(edits(code)))
    mutant = edit.apply(code)
    assert code != mutant == canonical(mutant)
    if edit.family in ("negated_condition", "wrong_operator", "wrong_builtin", "swapped_targets"):
        assert code in {back.apply(mutant) for back in edits(mutant)}


@given(st.integers(2, 72), st.floats(0.001, 0.999), st.integers(0, 99))
def test_a_split_parts_the_functions_whatever_their_order(count, share, seed):
    names = [task.name for task in read_bundled()[:count]]
    training, held_out = split(names, share, seed)
    assert training and held_out
    assert sorted(training + held_out) == sorted(names)
    assert split(names[::-1], share, seed) == (training, held_out)


def test_a_pilot_never_meets_a_held_out_function(sandbox, monkeypatch):
    monkeypatch.setattr("rltrials_studies.code.settings.mutated", lambda _, task: task.name)
    real, pilot = (TaskBank(pilot=pilot).assemble(sandbox) for pilot in (False, True))
    assert sorted(pilot["training"] + pilot["held_out"]) == sorted(real["training"])


def test_a_users_file_becomes_a_bank(sandbox, tmp_path):
    parts = built(TaskBank(functions=str(write(tmp_path, DOUBLE, PAIR))), tmp_path)
    entries = {entry.task.name: entry for part in parts.values() for entry in part}
    assert {bug.edit.text.strip(): bug.passed for bug in entries["f"].bugs} == {
        f"return {wrong}": (False, False) for wrong in ("x // 2", "x / 2", "x * 3", "x * 1")
    }
    assert entries["é"].task.hidden[0].expected == [-1, 0]


def test_the_hash_follows_the_contents_and_not_the_path(tmp_path):
    def key(*lines, name):
        return TaskBank(functions=str(write(tmp_path, *lines, name=name))).key

    first = key(DOUBLE, PAIR, name="a.jsonl")
    assert key(PAIR, "", DOUBLE, name="b.jsonl") == first
    assert key(DOUBLE | {"hidden": ["f(4) == 8"]}, PAIR, name="a.jsonl") != first


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("ending", ["\r\n", "\r", " \n\n"])
def test_other_ways_of_saving_read_the_same(tmp_path, encoding, ending):
    plain = list(read_jsonl(write(tmp_path, DOUBLE, PAIR)).values())
    shouted = ({key.upper(): value for key, value in line.items()} for line in (DOUBLE, PAIR))
    text = "".join(json.dumps(line, ensure_ascii=False) + ending for line in shouted)
    (tmp_path / "other.jsonl").write_bytes(text.encode(encoding))
    assert list(read_jsonl(tmp_path / "other.jsonl").values()) == plain


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_a_file_that_is_not_utf_8_is_refused(tmp_path, encoding):
    lines = (json.dumps(line, ensure_ascii=False) for line in (DOUBLE | {"name": "é"}, PAIR))
    (tmp_path / "other.jsonl").write_text("\n".join(lines), encoding=encoding)
    with pytest.raises(UserError, match=r"other\.jsonl is not UTF-8 text\. Save it as UTF-8"):
        read_jsonl(tmp_path / "other.jsonl")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{", "not JSON"),
        ("[1]", "expected an object"),
        ('{"code": "a", "code": "b"}', "given twice"),
        (DOUBLE | {"hiden": []}, "Did you mean 'hidden'"),
        (DOUBLE | {"hidden": []}, "hidden: list should have at least 1"),
        (DOUBLE | {"hidden": ["f(2) == 4"]}, "also visible"),
        (DOUBLE | {"hidden": ["g(1) == 2"]}, "must read like"),
        (DOUBLE | {"hidden": ["f(x) == 2"]}, "literal values"),
        (DOUBLE | {"hidden": ["f(1) == 1e999"]}, "finite"),
        (DOUBLE | {"hidden": [{"args": 1, "expected": 2}]}, "must be like"),
        (DOUBLE | {"code": "def f(:"}, "not Python"),
        (DOUBLE | {"function": "h"}, "must define h"),
        (PAIR, "line 1 has the same name"),
        (PAIR | {"name": "copy"}, "line 1 has the same code"),
        (DOUBLE | {"hidden": ["f(3) == 6.0"]}, r"f\(3\) should give 6.0, but gave 6"),
        (DOUBLE | {"code": "import numpy\n" + DOUBLE["code"]}, "No module named 'numpy'"),
    ],
)
def test_a_fault_in_a_users_file_names_its_line(sandbox, tmp_path, line, message):
    with pytest.raises(UserError, match=f"mine.jsonl, line 3: .*{message}"):
        TaskBank(functions=str(write(tmp_path, PAIR, "", line))).tasks(sandbox)


def test_a_missing_or_too_short_file_is_refused(tmp_path):
    with pytest.raises(UserError, match="there is no file"):
        read_jsonl(tmp_path / "absent.jsonl")
    with pytest.raises(UserError, match="at least 2 functions"):
        read_jsonl(write(tmp_path, DOUBLE))
