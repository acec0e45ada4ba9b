from dataclasses import replace

import pytest

from rltrials_studies.code.obfuscation import obfuscated
from rltrials_studies.code.tasks import read_bundled

NESTED = """\
def total_of(values, a=1):
    "Add them up."
    seen = 0
    def note(amount):
        "Only a docstring and a sum."
        nonlocal seen
        seen += amount * a
    for value in sorted(values, key=abs):
        note(amount=value)
    return seen if values else total_of([0])"""


def test_names_and_docstrings_go_and_the_behaviour_stays():
    task = obfuscated(replace(read_bundled()[0], function="total_of", code=NESTED))
    for word in ("total_of", "value", "seen", "note", "amount", "Add them", "docstring"):
        assert word not in task.code
    exec(task.code, scope := {})
    assert [scope[task.function](*given) for given in [([1, 2], 3), ([],)]] == [9, 0]


@pytest.mark.parametrize("task", read_bundled()[::10], ids=lambda task: task.name)
def test_a_function_is_always_obfuscated_alike(task):
    assert obfuscated(task) == obfuscated(task) and task.function not in obfuscated(task).code
