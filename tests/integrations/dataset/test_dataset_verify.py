import pytest

from rltrials.jobs import summaries
from rltrials.study.registration import bind_results, register
from rltrials.verify.folder import verify


@pytest.mark.slow
@pytest.mark.parametrize("design", [{"seeds": [1, 2]}, {"seeds": list(range(1, 8)), "stages": 4}])
def test_a_study_of_a_data_set_verifies_without_its_data(sums, play_out, design):
    sums.edit(evaluation={"samples": 2, "pass_at": [2]}, **design)
    registration = register(sums.plan_file, sums.grid())
    bind_results(sums.grid(), registration)
    study = play_out(sums.study())
    summaries.scores(study)
    summaries.stats(study)
    findings = verify(sums.results, study, ["taught/1", "base/1"])
    assert not findings.faults and sum("A replay" in text for text in findings.passed) == 2

    for name in ("train.jsonl", "test.jsonl", "pupil.py"):
        (sums.folder / name).unlink()
    findings, (comparison,) = verify(sums.results), study.stats().comparisons
    assert comparison.questions == 24
    assert not findings.faults and comparison.sentence in findings.results[-1]


def test_a_study_of_another_data_set_is_no_earlier_result(sums, play_out):
    sums.edit(seeds=[1], baselines=[], hypotheses=[])
    play_out(sums.study())
    sums.write_sums("other.jsonl", [(a, 5) for a in range(10)])
    for name, train in (("again", "train.jsonl"), ("other", "other.jsonl")):
        grid = sums.grid(study=name, environment={"train": train}, budget=8)
        assert register(sums.plan_file, grid).results_existed == (name == "again")
