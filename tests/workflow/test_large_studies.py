"""A job does no work for the runs of others, and still sees its own as the whole plan has it."""

import os
import subprocess
import sys

import pytest

from rltrials.api.user_code import forget_modules
from rltrials.errors import UserError
from rltrials.jobs.evaluate import evaluate
from rltrials.jobs.train import train
from rltrials.storage.attempts import Attempt
from rltrials.storage.paths import RunKey
from rltrials.study.job_grid import JobGrid
from rltrials.study.study import Study

SUITE = {f"gain{n}": {"environment": {"options": {"gain": n}}} for n in (1, 2, 3)}
REGISTERING = """
import gymnasium
from dial import Dial

gymnasium.register("Shared-v0", Dial, max_episode_steps=1)
"""


def do(frozen, name):
    """As the jobs of a run do it. Returns the grid of the last."""
    for job in (train, evaluate):
        study = Study.thaw(frozen, runs=[name])
        job(study, name, 1, 0)
    return study.grid


def described(run):
    return run.key, run.paths.folder, run.arm.settings(), run.source and described(run.source)


@pytest.mark.parametrize(
    "keys",
    [
        {"arms": {"slow": {}, "fast": {"start_from": "slow"}}},
        {"tuning": {"trials": 2, "budget": 128, "space": {"gamma": [0.9, 0.99]}}},
        {"suite": ["CartPole-v1", "Acrobot-v1"], "environment": {"kind": "gymnasium"}},
    ],
)
def test_a_job_has_the_run_that_the_whole_plan_has(lab, keys):
    lab.write(hypotheses=[], **keys)
    whole = lab.study()
    frozen = whole.freeze()
    for name in [*whole.grid.runs, *whole.grid.trials]:
        own = Study.thaw(frozen, runs=[name])
        assert isinstance(own.grid, JobGrid)
        assert described(own.run(name)) == described(whole.run(name))
        assert own.grid.evaluation_file(own.run(name)) == whole.grid.evaluation_file(
            whole.run(name)
        )


def test_a_job_builds_no_arm_of_another(lab):
    lab.write_dial({name: {"mean": n} for n, name in enumerate("abc")}, suite=SUITE, seeds=[1, 2])
    study = lab.study()
    frozen, names = study.freeze(), study.grid.folders
    do(frozen, names[RunKey("b", 1, "gain3")])
    grid = do(frozen, names[RunKey("c", 2, "gain2")])
    # The first arm brings the plan's modules.
    assert set(grid.naming.arms) == {RunKey("a", None, "gain1"), RunKey("c", None, "gain2")}


def test_a_job_is_refused_for_the_packages_of_an_arm_that_it_has_not_built(lab):
    lab.write_dial({name: {"mean": n} for n, name in enumerate("abc")}, suite=SUITE, seeds=[1])
    study = lab.study()
    frozen, other = study.freeze(), study.grid.by_key[RunKey("b", 1, "gain3")]
    do(frozen, other.name)
    attempt = Attempt.read(file := other.paths.own_attempt("train", 1))
    attempt.packages["numpy"] = "0.1"
    attempt.write(file)
    with pytest.raises(UserError, match=r"numpy \(0\.1 -> "):
        do(frozen, study.grid.folders[RunKey("c", 1, "gain2")])


def test_a_job_refuses_a_run_whose_installed_code_was_edited(lab, tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    forget_modules()  # Or monkeypatch would put an earlier plan's folder back on the path.
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    lab.write_dial({"a": {}}, seeds=[1], learner={"kind": "far_dial:Guess"})
    (far := site / "far_dial.py").write_text((lab.folder / "dial.py").read_text())
    study = lab.study()
    frozen, (name,) = study.freeze(), study.grid.runs
    far.write_text(far.read_text().replace(".normal(mean)", ".normal(mean + 1)"))
    job = [sys.executable, "-m", "rltrials.jobs", frozen, "train", name]
    assert "workflow again" in lab.call(job, succeeds=False)
    assert not study.run(name).is_trained()


def test_one_arms_module_may_register_the_environment_of_another(lab):
    suite = {
        "first": {"environment": {"id": "registering:Shared-v0"}},
        "second": {"environment": {"id": "Shared-v0", "options": {"gain": 2}}},
    }
    lab.write_dial({"a": {}}, seeds=[1], suite=suite, environment={"kind": "gymnasium"})
    (lab.folder / "registering.py").write_text(REGISTERING)
    assert "second" in lab.scores()


def test_a_dry_run_of_a_script_imports_no_library_of_the_analysis(lab):
    (lab.folder / "train.py").touch()
    scores = {"files": "log.csv", "key": "return", "final": "last"}
    learner = {"kind": "command", "run": "python {plan}/train.py {seed}", "scores": scores}
    lab.write_one_run(environment={"kind": "external"}, learner=learner)
    code = "from rltrials.cli import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", code, "run", "plan.yaml", "--dry-run"]
    done = subprocess.run(command, cwd=lab.folder, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "snakemake" in imported
    assert not imported & {"scipy", "matplotlib", "torch"}
