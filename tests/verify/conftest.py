import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from rltrials.jobs import summaries
from rltrials.jobs.replay import replay
from rltrials.report.figures.catalog import study_figures
from rltrials.report.own_files import own_summaries
from rltrials.study.other_results import remember_folder
from rltrials.study.registration import bind_results, register
from rltrials.workflow.finished_work import complete_ledger

HERE = Path(__file__).parent
BANDIT = {
    "question": "Does exploring help?",
    "environment": {"kind": "gymnasium", "id": "world:World", "max_episode_steps": 5},
    "learner": {"kind": "tabular:QLearning"},
    "arms": {
        "a": {"learner": {"epsilon": 0.5}},
        "b": {"learner": {"epsilon": 0.0, "learning_rate": 0.0}},
    },
    "baselines": [],
    "seeds": [1, 2, 3, 4],
    "budget": 1000,
    "snapshots": 1,
    "evaluation": {"episodes": 5},
    "analysis": {"resamples": 100},
    "hypotheses": [{"id": "H1", "arm": "a", "beats": "b"}],
}


@pytest.fixture(scope="session")
def finish(play_out):
    """What `rltrials run` does, in this process. Returns the study."""

    def run(lab, report=False, **config):
        with chdir(lab.folder):
            study = lab.study(**config)
            bind_results(study.grid, study.registration)
            remember_folder(study.grid)
            study.freeze()
            complete_ledger(study.paths)
            drawn = {path.stem for path in study.summaries.figures.glob("*.svg")}
            for path in own_summaries(study).listed().keys() - set(study.summaries.ledgers):
                if path.stem not in drawn:  # No test here reads a figure, and each takes a second.
                    path.unlink(missing_ok=True)
            study = play_out(study)
            summaries.scores(study)
            summaries.stats(study)
            if report:
                for replayed in study.grid.replayed():
                    replay(study, replayed.name, 1, 0)
                for name in study_figures(study.grid):
                    if name not in drawn:
                        summaries.figure(study, name)
                summaries.ledger(study)
                summaries.report(study)
        return study

    return run


def write_bandit(lab, **replaced):
    shutil.copy(HERE / "world.py", lab.folder)
    shutil.copy(HERE.parents[1] / "examples/learner/tabular.py", lab.folder)
    (lab.folder / "pay.json").write_text("[0, 1]")
    lab.write(**BANDIT | replaced)


@pytest.fixture
def bandit(lab, monkeypatch):
    """A study of one seed that has not run."""
    monkeypatch.chdir(lab.folder)
    write_bandit(lab, seeds=[1])
    return lab


@pytest.fixture(scope="session")
def original(new_lab, finish):
    lab = new_lab()
    write_bandit(lab)
    register(lab.plan_file, lab.grid())
    finish(lab, report=True)
    return lab


@pytest.fixture
def finished(lab, original, monkeypatch):
    """A copy of a registered study that has run to its report."""
    shutil.copytree(original.folder, lab.folder, dirs_exist_ok=True)
    shutil.rmtree(lab.folder / ".snakemake")
    monkeypatch.chdir(lab.folder)
    lab.plan = original.plan
    return lab
