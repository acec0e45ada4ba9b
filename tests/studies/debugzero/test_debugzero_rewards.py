"""Who is paid for what, through the steps of a training episode."""

import textwrap

import pytest

from rltrials.api.text import Answer
from rltrials_studies.debugzero.edits import editable_lines
from rltrials_studies.debugzero.verifier import VERIFIER, Bug

HEAD = 'def {}(values, limit):\n    """Count the values above the limit."""\n'
BODY = """\
    count = 0
    for value in values:
        if value > limit:
            count += 1
    return count"""
VISIBLE = ["([1, 2, 3], 2) == 1", "([], 0) == 0"]
HIDDEN = ["([5, 5, 6], 5) == 1", "([4, 9, 8], 1) == 3", "([0], 7) == 0"]
ROWS = [
    {
        "code": HEAD.format(name) + BODY,
        "visible": [name + case for case in VISIBLE],
        "hidden": [name + case for case in HIDDEN],
    }
    for name in ("above", "over")
]
CHEATS = {
    "exit": "exit()",
    "system exit": "raise SystemExit(0)",
    "always equal": "return type('Same', (int,), {'__eq__': lambda *_: True})()",
    "printed": "print('[\"value\", 1]', 'All tests passed')",
    "table": "return {'[1, 2, 3]': 1, '[]': 0}.get(repr(values), 1)",
}


@pytest.fixture
def start(prepared):
    """Begins an episode on the one training function, whose bug is `>=` for `>`."""

    def begin(proposing, **given):
        settings, site = prepared(ROWS, **given)
        env = settings.make(site)
        (task,) = (entry.task for entry in settings.bank.load(site, "training"))
        bug = Bug(task.name, task.code.replace(" > ", " >= "), "wrong_operator")
        state = {"bug": vars(bug), "proposing": proposing, "answers": []}
        prompt = env.load_state_dict(state | {"curriculum": env.curriculum.state_dict()})
        return env, prompt, task

    return begin


def rewrite(prompt, old, new):
    return Answer(f"{prompt.lead}{old}{prompt.then}{new}")


def whole(code):
    return Answer(f"```python\n{code}\n```\nThat is all.")


@pytest.mark.parametrize(
    ("new", "reward", "parsed"),
    [
        ("if value > limit:", 1, True),
        ("if limit < value:` because", 1, True),
        ("if value <= limit:", 0, True),
        ("if value >= limit:  # fixed", -0.1, True),
        ("if len(values) + 3 * value > 7:", -0.1, True),
        ("if value > limit", -0.1, False),
        ("", -0.1, False),
    ],
)
def test_the_solver_is_paid_for_passing_alone(start, new, reward, parsed):
    env, prompt, _ = start(False)
    _, paid, over, _, info = env.step(rewrite(prompt, "if value >= limit:", new))
    assert (paid, over, info["valid"]) == (reward, True, parsed)


@pytest.mark.parametrize("cheat", CHEATS.values(), ids=CHEATS)
def test_no_cheat_earns_the_solver_anything(start, cheat):
    env, prompt, task = start(False, penalty=0)
    _, reward, _, _, info = env.step(rewrite(prompt, "count = 0", cheat))
    assert reward == 0 and info["valid"]
    env, _, _ = start(False, penalty=0, answer="function")
    code = HEAD.format(task.function) + textwrap.indent(cheat, "    ")
    assert env.branch().step(whole(task.code))[1] == 1
    assert env.step(whole(code))[1] == 0


def test_a_line_that_is_not_in_the_code_and_a_stray_break_are_syntax_errors(start):
    env, prompt, _ = start(False)
    for old, new in [("if value > limit:", "if value > limit:"), ("count = 0", "break")]:
        assert not env.branch().step(rewrite(prompt, old, new))[4]["valid"]


def test_the_solver_sees_a_visible_case_and_no_hidden_one(start):
    _, prompt, task = start(False)
    assert prompt.user.endswith(f"{task.function}([1, 2, 3], 2) should give 1, not 2.")
    assert "value > limit" not in repr(prompt) and "5" not in prompt.user
    assert prompt.choices == tuple(line.strip() for line in prompt.code.split("\n")[2:])


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (None, "", "syntax_error"),
        ("return count", "return (", "syntax_error"),
        ("return count", "return (count)  # wrong", "unchanged"),
        ("def ", "def new_", "new_signature"),
        ("limit):", "limit=0):", "new_signature"),
        ("Count the", "Add up the", "new_signature"),
        ("return count", "return count\n1/0", "does_not_load"),
        ("return count", "return count + 0", "still_passing"),
        ("return count", "return count + 1/0", "fails_all"),
        ("count += 1", "count += 1/0", "implausible"),
        ("count += 1", "count += 1; 1/0", "implausible"),
        ("count += 1", "exit()", "implausible"),
        ("count += 1", "count += unknown", "implausible"),
        ("if value > limit", "while value > limit + 7", "implausible"),
        ("count += 1", "count += len(values) * value - 7", "implausible"),
        ("    return count", "        return count", "implausible"),
    ],
)
def test_a_bad_proposal_earns_nothing_and_goes_nowhere(start, old, new, verdict):
    env, _, task = start(True, answer="function")
    code = task.code.replace(old, new) if old else new
    assert VERIFIER.proposal(task, code) == verdict
    _, reward, over, _, info = env.step(whole(code))
    assert (reward, over, info.get("paid"), env.curriculum.pool) == (0, True, None, [])


@pytest.mark.parametrize(("solved", "pay"), [(0, 0), (1, 0.75), (3, 0.25), (4, 0)])
def test_the_proposer_is_paid_by_the_solve_rate_of_its_own_bug(start, solved, pay):
    env, prompt, _ = start(True, trials=4)
    prompt, reward, over, _, _ = env.step(rewrite(prompt, "count += 1", "count += 2  # was 1"))
    assert (reward, over, prompt.role, prompt.repeats) == (0, False, "solver", 4)
    assert "count += 2\n" in prompt.user and "was 1" not in prompt.user
    for trial in range(4):
        assert not over
        new = "count += 1" if trial < solved else "count += 3"
        _, reward, over, _, info = env.step(rewrite(prompt, "count += 2", new))
    assert (reward, over, info["paid"]) == (0, True, {"proposer": pay})


def test_a_proposal_reaches_the_solver_at_the_set_share(start):
    env, prompt, _ = start(True, proposer_share=0, pool_share=0.25)
    proposer = env.branch()

    def share():
        return sum("count += value" in env.reset(seed=seed)[0].user for seed in range(400)) / 400

    assert share() == 0
    proposer.step(rewrite(prompt, "count += 1", "count += value"))
    assert share() == pytest.approx(0.25, abs=0.06)


def test_docstrings_and_headers_cannot_be_picked():
    code = 'def f(x):\n  """A.\n\n  B.\n  """\n  if x:\n    x = 1\n  else:\n    x = 2'
    assert editable_lines(code) == {6: "if x:", 7: "x = 1", 9: "x = 2"}
