"""Plans that could be read in another way than was meant: they are read right, or refused."""

import pytest

from rltrials.api.settings.yaml_reader import split_setting
from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.plan.snapshots import snapshot_steps


def retype(lab, old, new):
    text = lab.plan_file.read_text()
    assert old in text
    lab.plan_file.write_text(text.replace(old, new))


@pytest.fixture
def dial(lab):
    lab.write_dial({"slow": {}}, budget=128)
    return lab


@pytest.mark.parametrize("written", ["$SCRATCH/out", "${SCRATCH}/out"])
def test_a_variable_in_a_path_is_expanded_or_refused(dial, monkeypatch, tmp_path, written):
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    assert dial.grid(results=written).paths.folder == tmp_path / "out/tiny"
    monkeypatch.delenv("SCRATCH")
    with pytest.raises(UserError, match="results: the variable SCRATCH is not set"):
        dial.grid(results=written)


def test_braces_in_results_are_refused(dial):
    with pytest.raises(UserError, match=r"results: Snakemake reads the braces in out/\{x\}"):
        dial.grid(results="out/{x}")


@pytest.mark.parametrize("written", ["10.000", "'10.000'"])
def test_a_point_for_thousands_is_refused_in_a_count(dial, written):
    retype(dial, "budget: 128", f"budget: {written}")
    with pytest.raises(UserError, match=r"budget: 10\.000 could mean 10 or 10 thousand"):
        dial.grid()
    with pytest.raises(UserError, match="write 10 or 10_000"):
        split_setting("budget=10.000")


def test_three_decimals_in_another_number_change_nothing(dial):
    dial.edit(learner={"mean": 1.0, "options": {"bonus": 1.0}})
    study = dial.study()
    retype(dial, ": 1.0\n", ": 1.000\n")
    assert dial.study().frozen_file == study.frozen_file
    assert dial.study().protocol_key == study.protocol_key


def test_an_arm_named_like_a_number_keeps_its_spelling_or_is_refused(dial):
    retype(dial, "slow:", "1e-3:")
    with pytest.raises(UserError, match=r"the name 1e-3 would be read as the number 0\.001"):
        dial.grid()
    retype(dial, "1e-3:", "'1e-3':")
    assert list(dial.grid().arms) == ["1e-3"]
    retype(dial, "'1e-3':", "0.001:")
    assert list(dial.grid().arms) == ["0.001"]


def test_endless_snapshots_are_one_for_each_update_or_refused(dial):
    assert snapshot_steps(100, 10**9, 32) == snapshot_steps(100, 50, 32) == (32, 64, 96, 128)
    with pytest.raises(UserError, match="snapshots: each run would keep and evaluate 1,000,000"):
        dial.grid(snapshots="1e9", budget="1M")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_utf_16_is_refused(dial, encoding):
    dial.plan_file.write_text(dial.plan_file.read_text(), encoding=encoding)
    with pytest.raises(UserError, match=r"plan\.yaml is not (UTF-8|valid YAML)"):
        dial.grid()


def test_a_tab_in_a_quoted_option_stays_a_tab(dial):
    dial.edit(learner={"options": {"separator": "TAB"}})
    retype(dial, "TAB", '"a\tb"')
    assert dial.grid().arms["slow"].learner.options == {"separator": "a\tb"}


def test_more_arms_than_the_analysis_takes_are_refused(dial):
    with pytest.raises(UserError, match="arms: the plan has 64 arms and baselines"):
        dial.grid(arms={f"arm{number}": {} for number in range(63)})


def test_a_metric_may_be_named_treatment(dial, play_out):
    code = dial.folder / "dial.py"
    info = "True, False, {'treatment': 3.0}"
    code.write_text(code.read_text().replace("True, False, {}", info))
    dial.edit(environment={"metrics": ["treatment"]}, metric="treatment", seeds=[1], budget=2)
    study = play_out(dial.study())
    summaries.scores(study)
    summaries.stats(study)
    assert study.stats().arms["slow"].mean == 3
