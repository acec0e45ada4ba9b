"""What the report says of runs that were repeated, dropped or unlike one another."""

import shutil
from pathlib import Path

import pytest

from rltrials.errors import UserError
from rltrials.jobs import attempt
from rltrials.jobs.evaluate import evaluate
from rltrials.jobs.train import train
from rltrials.study.registration import amend, binding_registration, register
from rltrials.verify.folder import verify

pytestmark = pytest.mark.slow


def change_pay(monkeypatch):
    """In a way that no hash can see."""
    read = Path.read_text
    monkeypatch.setattr(
        Path, "read_text", lambda it, **k: "[5, 5]" if it.name == "pay.json" else read(it, **k)
    )


def test_runs_that_were_trained_again_are_named_with_their_scores(
    finished, finish, monkeypatch, methods
):
    before = finished.study().stats()
    assert before.disclosures == [] and before.comparisons[0].verdict == "better"
    change_pay(monkeypatch)
    for seed in (1, 2):
        shutil.rmtree(finished.run_folder("b", seed))
    study = finish(finished, report=True)
    stats = study.stats()
    assert stats.comparisons[0].verdict != "better"
    again = stats.disclosures
    for seed, sentence in zip("12", again, strict=True):
        old, new = (f"{s.arms['b'].scores[seed]:.3f}"[:4] for s in (before, stats))
        assert sentence.startswith(f"b seed {seed} was trained again after it had finished")
        assert f"scored {old}" in sentence and f"and then scored {new}" in sentence
    assert again[0] in study.summaries.report.read_text() and again[0] in methods(study)
    assert '"box registration registered warning"' in study.summaries.report.read_text()
    findings = verify(finished.results)
    assert not findings.faults and again[0] in findings.results


def test_a_named_data_file_is_frozen_and_names_the_runs(bandit):
    unnamed = bandit.grid()
    bandit.edit(data_files=["pay.*"])
    register(bandit.plan_file, before := bandit.grid())
    (bandit.folder / "pay.json").write_text("[5, 5]")
    assert len({*unnamed.runs, *before.runs, *bandit.grid().runs}) == 3 * len(before.runs)
    with pytest.raises(UserError, match=r"data_files\.pay\.json: \w+ -> \w+"):
        binding_registration(bandit.plan_file, bandit.grid())
    with pytest.raises(UserError, match="data_files: no file matches 'maps'"):
        bandit.grid(data_files=["maps"])
    (bandit.folder / "maps/deep").mkdir(parents=True)
    for name in ("maps/deep/one.txt", "maps/.DS_Store"):
        (bandit.folder / name).touch()
    assert list(bandit.grid(data_files=["maps"]).naming.project.data) == ["maps/deep/one.txt"]


def test_a_dropped_seed_is_named_with_its_error(lab, finish):
    lab.write_dial({"a": {"crashes": [2]}, "b": {}}, seeds=[1, 2])
    register(lab.plan_file, lab.grid())
    study, broken, sound = lab.study(), lab.run_paths("a", 2).name, lab.run_paths("b", 2).name
    with pytest.raises(UserError):
        train(study, broken, 1, 0)
    train(study, sound, 1, 0)
    evaluate(study, sound, 1, 0)
    lab.edit(seeds=[1])
    amend(lab.plan_file, lab.grid(), "Short of time")
    (sentence,) = finish(lab).stats().disclosures
    assert sentence.startswith(
        "An amendment dropped the seed 2 after it had been run: "
        "a seed 2 failed (KeyError: 'the dial came off'); b seed 2 scored "
    )


def test_a_dropped_seed_that_diverged_is_not_called_finished(lab, finish):
    lab.write_dial({"a": {}, "b": {"diverges": [2]}}, seeds=[1, 2])
    register(lab.plan_file, lab.grid())
    finish(lab)
    lab.edit(seeds=[1])
    amend(lab.plan_file, lab.grid(), "Short of time")
    (sentence,) = finish(lab).stats().disclosures
    assert "after it had been run: b seed 2 diverged (" in sentence


def test_a_run_that_was_replaced_by_a_copy_was_trained_again(bandit, finish, monkeypatch):
    finish(bandit)
    change_pay(monkeypatch)
    other = finish(bandit, results="far/away").grid.paths.folder / bandit.run_paths("b").name
    shutil.rmtree(bandit.run_folder("b"))
    other.rename(bandit.run_folder("b"))
    shutil.rmtree("far")
    assert finish(bandit).stats().disclosures[0].startswith("b seed 1 was trained again")
    assert not verify(bandit.results).faults


def test_a_look_stands_when_a_run_is_trained_again(lab, finish):
    lab.write_two_stages()
    finish(lab)
    shutil.rmtree(lab.run_folder("b"))
    assert "rests on the scores that its look saw" in finish(lab).stats().disclosures[1]
    assert not verify(lab.results).faults


def test_arms_on_unlike_machines_are_named(bandit, finish, monkeypatch):
    with monkeypatch.context() as other:
        other.setattr(attempt, "processor", lambda: "Z80")
        other.setattr(attempt, "instruction_set", lambda: "z80")
        train(bandit.study(), bandit.run_paths("b").name, 1, 0)
    processor, instructions = finish(bandit).stats().disclosures
    assert "not all trained alike" in processor and processor.endswith("for a; Z80 for b.")
    assert "the instruction set" in instructions and instructions.endswith("z80 for b.")
