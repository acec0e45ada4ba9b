"""`rltrials status` reads a study, and runs none of its code."""

import shutil
import sys

import pytest

from rltrials.cli.watch import status

CODE = """
from pathlib import Path
from rltrials.integrations.gymnasium.factory import Gymnasium
class Mine(Gymnasium): pass
Path(__file__).with_name("imported").touch()
"""


@pytest.mark.parametrize("stored", [True, False], ids=["whole", "copied without dot files"])
def test_status_imports_nothing_of_the_study(lab, monkeypatch, capsys, stored):
    monkeypatch.chdir(lab.folder)
    (lab.folder / "theirs.py").write_text(CODE)
    lab.write_one_run(environment={"kind": "theirs:Mine", "id": "CartPole-v1"})
    lab.study().freeze()
    (lab.folder / "imported").unlink()
    del sys.modules["theirs"]
    if not stored:
        shutil.rmtree(lab.results / ".plans")
    for paths in (None, [lab.plan_file], *[[lab.results]] * stored):
        status(paths)
        assert capsys.readouterr().out.count("Runs: 1 waiting.\n") == 1
    assert not (lab.folder / "imported").exists()


def test_status_says_when_the_plan_is_no_longer_the_one_that_ran(lab, monkeypatch, capsys):
    monkeypatch.chdir(lab.folder)
    lab.study().freeze()
    status([lab.plan_file], ["budget=256", "device=auto"])
    assert "with other settings of budget." in capsys.readouterr().out
