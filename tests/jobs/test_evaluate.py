import pytest

from rltrials.errors import UserError
from rltrials.jobs.evaluate import evaluate
from rltrials.jobs.train import train
from rltrials.storage.attempts import read_attempts


def test_an_evaluation_appears_only_when_whole_and_plays_no_snapshot_twice(lab):
    lab.write_dial({"a": {}}, seeds=[1])
    study = lab.study()
    (run,) = study.grid.runs.values()
    train(study, run.name, 1, 0)
    away = run.paths.snapshot(2).rename(lab.folder / "away")
    with pytest.raises(UserError, match="is missing"):
        evaluate(study, run.name, 1, 0)
    assert not list(run.paths.folder.glob("evaluation-*"))

    away.rename(run.paths.snapshot(2))
    evaluate(study, run.name, 1, 0)
    played = [it.evaluation_steps for it in read_attempts(study.paths) if it.job == "evaluate"]
    assert played == [3, 3]
    assert list(run.paths.folder.glob("*evaluation*")) == [study.grid.evaluation_file(run)]
