"""A script's policy on a data set."""

import sys

import pytest

from rltrials.analysis.evaluations import final_entries
from rltrials.errors import UserError
from rltrials.storage.attempts import read_attempts


@pytest.fixture
def answering(sums, play_out):
    """Runs the study with a loader that returns this policy, and gives its score."""
    (sums.folder / "train.py").write_text("pass")
    run = "python {plan}/train.py {seed} {budget}"
    sums.plan["learner"] = {"kind": "command", "run": run, "policy": "loading:load"}
    sums.plan.update(arms={"script": {}}, baselines=[], hypotheses=[], seeds=[1])
    sums.edit()

    def score(policy):
        (sums.folder / "loading.py").write_text(f"def load(folder): return {policy}")
        sys.modules.pop("loading", None)
        study = sums.study()
        study.freeze()
        return final_entries(play_out(study))["script"][0].scores["correct"]

    return score


def test_a_policy_may_return_text_and_an_edit_of_its_loader_only_evaluates_again(sums, answering):
    with pytest.raises(UserError, match="answered a prompt with 42"):
        answering("lambda prompt: 42")
    assert answering("lambda prompt: 'no'") == 0
    assert answering("lambda prompt: str(sum(map(int, prompt.user.split('+'))))") == 1
    assert [attempt.job for attempt in read_attempts(sums.grid().paths)].count("train") == 1


@pytest.mark.parametrize(
    ("file", "run"), [("train.py", "python {plan}/train.py"), ("go.sh", "sh {plan}/go.sh")]
)
def test_a_loader_that_training_may_import_retrains(sums, answering, file, run):
    (sums.folder / file).write_text("import loading")
    names = set()
    for width in (1, 2):
        (sums.folder / "loading.py").write_text(f"WIDTH = {width}\ndef load(folder): ...")
        grid = sums.grid(learner={"run": f"{run} {{seed}} {{budget}}"})
        grid.remember()
        names |= grid.runs.keys()
    assert len(names) == 2
