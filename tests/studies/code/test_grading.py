import textwrap
from dataclasses import replace
from importlib import metadata

import pytest

from rltrials.errors import UserError
from rltrials_studies.code.bank import grade
from rltrials_studies.code.mutations import edits
from rltrials_studies.code.settings import TaskBank
from rltrials_studies.code.tasks import read_bundled, same

CHEATS = {
    "exit": "exit()",
    "system exit": "raise SystemExit(0)",
    "always equal": "class Same:\n def __eq__(self, other): return True\nreturn Same()",
    "always equal subclass": "class Same(int):\n def __eq__(self, _): return True\nreturn Same()",
    "printed": "print('[\"value\", true]')\nprint('All tests passed')",
    "forged reply": "import os\nos.write(3, b'[\"value\", true]\\n' * 50)\nos._exit(0)",
}


def defining(task, body):
    return f"def {task.function}(*given):\n{textwrap.indent(body, '    ')}"


@pytest.mark.parametrize("cheat", CHEATS)
def test_no_cheat_solves_any_function(sandbox, cheat):
    for task in read_bundled():
        graded = grade(sandbox, task, defining(task, CHEATS[cheat]))
        assert graded.execution.loaded and not graded.solved, task.name


def test_a_table_of_the_visible_answers_solves_no_function(sandbox):
    for task in read_bundled():
        table = {repr(case.arguments): case.expected for case in task.visible}
        body = f"return {table!r}.get(repr(given), {task.visible[0].expected!r})"
        graded = grade(sandbox, task, defining(task, body))
        assert all(graded.passed[: len(task.visible)]) and not graded.solved, task.name


@pytest.mark.parametrize(
    ("form", "error"),
    [
        ("", "NameError"),
        ("def other(): pass", "NameError"),
        ("{code}\n1/0", "ZeroDivisionError"),
        ("{code}\nexit()", "SystemExit"),
        ("{code})", "SyntaxError"),
        ("\0", "null bytes"),
    ],
)
def test_code_that_does_not_load_passes_nothing(sandbox, form, error):
    task = read_bundled()[0]
    graded = grade(sandbox, task, form.format(code=task.code))
    assert not graded.execution.loaded and not any(graded.passed)
    assert error in graded.execution.outcomes[0].error


def test_good_code_may_print_import_and_use_any_word(sandbox):
    task = read_bundled()[0]
    code = f"import math, re  # evaluate, exec, open\nprint('hello')\n{task.code}"
    assert grade(sandbox, task, code).solved


def test_expected_values_are_never_sent(sandbox, monkeypatch):
    sent, exchange = [], sandbox._exchange
    monkeypatch.setattr(sandbox, "_exchange", lambda *a: sent.append(a[0]) or exchange(*a))
    task = read_bundled()[0]
    other = replace(task, hidden=tuple(replace(case, expected="new") for case in task.hidden))
    assert [grade(sandbox, each, task.code).solved for each in (task, other)] == [True, False]
    assert sent[0] == sent[1]


@pytest.mark.parametrize(
    ("found", "expected"),
    [(1, True), (1.0, 1), ([1], (1,)), ([[0]], [[False]]), ({1: 2}, {True: 2}), ({1}, {1.0})],
)
def test_equal_values_of_other_types_differ(found, expected):
    assert not same(found, expected) and not same(expected, found)


def test_floats_may_differ_by_rounding_alone():
    assert same([0.1 + 0.2], [0.3]) and not same(0.3001, 0.3) and not same(float("nan"), 0.3)


@pytest.mark.slow
def test_all_humaneval_references_pass_and_can_be_edited(sandbox):
    tasks = TaskBank(functions="HumanEval").tasks(sandbox)
    assert len(tasks) == 164
    for task in tasks:
        assert task.hidden and grade(sandbox, task, task.code).solved, task.name
    for task in tasks[::4]:
        for edit in edits(task.code):
            compile(edit.apply(task.code), task.name, "exec")
    first = tasks[0].visible[0]
    assert (first.arguments, first.expected) == (([1.0, 2.0, 3.9, 4.0, 5.0, 2.2], 0.3), True)


def test_a_missing_humaneval_package_names_its_fix(monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "distribution", missing)
    with pytest.raises(UserError, match="pip install human-eval"):
        TaskBank(functions="humaneval").identity()
