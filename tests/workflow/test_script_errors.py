"""What a user is told of a script that crashes, and what that crash counts as."""

import pytest

from rltrials.cli.watch import status
from rltrials.errors import UserError
from rltrials.jobs.train import train
from rltrials.study.registration import register

SCORES = "open('log.csv', 'w').write('step,ret\\n32,1\\n64,2\\n128,3\\n')"


def crash(lab, source, seeds=(1,), key="ret"):
    (lab.folder / "t.py").write_text(source)
    scores = {"files": "log.csv", "key": key, "final": "last"}
    learner = {"kind": "command", "run": "python -S {plan}/t.py {seed} {budget}", "scores": scores}
    lab.write_one_run(learner=learner, environment={}, seeds=list(seeds))
    for name in lab.grid().runs:
        with pytest.raises(UserError):
            train(lab.study(), name, 1, 0)


@pytest.mark.parametrize("noise", [0, 30])
def test_status_shows_the_scripts_own_error_for_every_seed(lab, monkeypatch, capsys, noise):
    source = f"import atexit; atexit.register(print, 'syncing\\n' * {noise}); import no_such_module"
    crash(lab, source, seeds=range(4))
    monkeypatch.chdir(lab.folder)
    status([lab.plan_file])
    shown = capsys.readouterr().out
    assert shown.count("No module named 'no_such_module'") == 4 and "UserError" not in shown


@pytest.mark.parametrize(
    ("source", "key", "existed"),
    [("1 / 0", "ret", False), (f"{SCORES}; 1 / 0", "ret", True), (SCORES, "typo", True)],
)
def test_a_crash_is_a_result_only_after_a_score(lab, source, key, existed):
    crash(lab, source, key=key)
    assert register(lab.plan_file, lab.grid()).results_existed == existed
