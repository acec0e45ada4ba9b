"""Each file gives the right value, at once or by following the advice in its refusals."""

from pathlib import Path

import pytest

from rltrials.cli import app
from rltrials.errors import UserError

CASES = Path(__file__).with_name("cases")
AGENT_AND_FRAME = ["--columns arm=agent", "--columns arm=agent,step=frame"]


@pytest.fixture(autouse=True)
def _beside_the_cases(_in_an_empty_folder, monkeypatch):
    monkeypatch.chdir(CASES)


def iqms(stats):
    return {name: arm.iqm for name, arm in stats.arms.items()}


@pytest.mark.parametrize(
    ("paths", "metric", "advice"),
    [
        ("column-names/agent.csv", "score", AGENT_AND_FRAME),
        ("column-names/frame.csv", "score", ["--columns step=frame"]),
        ("ragged-steps/scores.csv", "score", ["--final last"]),
        ("csv-folders/by-task/{arm}/{task}.csv", "score", []),
        ("csv-folders/monitor/{arm}/{seed}.monitor.csv", "r", []),
        ("json-records/scores.json", "score", []),
        ("wide-table/scores.csv", "score", ["--wide"]),
        ("markdown-table/scores.md", "score", []),
        ("seeds-per-task/own-seeds.csv", "score", ["--independent-tasks"]),
        ("seeds-per-task/one-more.csv", "score", ["--independent-tasks"]),
    ],
)
def test_blue_scores_3_and_red_13(follow, paths, metric, advice):
    followed, stats = follow(paths, metric)
    assert (followed, iqms(stats)) == (advice, {"blue": 3, "red": 13})
    assert [arm.n for arm in stats.arms.values()] == [5, 5]


def test_the_last_tenth_of_runs_that_share_no_step(analyze):
    stats = analyze("ragged-steps/scores.csv --metric score --final 10%")
    assert iqms(stats) == {"blue": 3, "red": 13}
    assert "The runs end at steps 3,961 to 3,989" in stats.warnings[0]


def test_wandbs_table_of_runs(follow):
    advice, stats = follow("wandb/runs.csv", "charts/episodic_return")
    assert advice == ["--columns arm=exp_name"]
    assert list(stats.arms["ppo"].scores.values()) == [98.8, 112.3, 94, 103.2, 108.1]


def test_wandbs_chart(follow):
    advice, stats = follow("wandb/chart.csv", "charts/episodic_return")
    assert advice == ["--run-names '{task}__{arm}__{seed}__*'"]
    assert list(stats.arms["sac"].scores.values()) == [93.4, 95.1, 97.2, 103.7, 109.4]
    assert stats.arms["ppo"].curve.steps == [1000, 2000]


def test_thousands_between_tabs_are_in_doubt(follow, analyze):
    assert follow("spreadsheet/thousands-with-tabs.csv", "score")[0] == ["--decimal ."]
    stats = analyze("spreadsheet/thousands-with-tabs.csv --metric score --decimal ,")
    assert iqms(stats) == {"A": 1245, "B": 945}


def test_a_row_of_means_is_no_arm(analyze, save, tmp_path):
    path = Path("spreadsheet/totals-row.csv")
    with pytest.raises(UserError, match="line 10: the arm 'Mittelwert' looks like a summary"):
        analyze(f"{path} --metric score")
    mended = save(tmp_path / "s.csv", path.read_text().partition("Mittelwert")[0])
    assert iqms(analyze(f"{mended} --metric score")) == {"A": 1245.375, "B": 945.375}


def test_tasks_of_unlike_scales_get_a_warning_whose_advice_turns_the_result(analyze, tmp_path):
    raw = analyze("scales/scores.csv --metric return")
    assert "12,554 on HalfCheetah and of 121 on Swimmer. They were pooled raw" in raw.warnings[0]
    assert [arm.mean for arm in raw.arms.values()] == pytest.approx([4036.38, 4376.64], abs=0.01)
    references = tmp_path / "references.csv"
    references.write_text("task,low,high\nSwimmer,0,120\nHopper,0,3000\nHalfCheetah,0,12000\n")
    scaled = analyze(f"scales/scores.csv --metric return --reference-scores {references}")
    assert not any("scales" in warning for warning in scaled.warnings)
    assert [arm.mean for arm in scaled.arms.values()] == pytest.approx([0.909, 0.558], abs=0.001)


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("ragged-steps/scores.csv", "--final last"),
        ("column-names/frame.csv", "--columns step=frame"),
        ("wide-table/scores.csv", "--wide"),
    ],
)
def test_power_takes_the_advice_in_its_refusal_of_a_pilot(capsys, path, advice):
    words = f"power --effect 50 --trials 100 --pilot {path} --metric score".split()
    with pytest.raises(UserError, match=f"`{advice}`"):
        app(words, standalone_mode=False)
    app([*words, *advice.split()], standalone_mode=False)
    assert "standard deviation is 1.58" in capsys.readouterr().out


def test_a_cell_of_the_first_row_may_have_several_lines(analyze, save, tmp_path):
    path = save(tmp_path / "s.csv", 'note,arm,seed,score\n"two\nlines",a,1,2\n,a,2,4\n')
    assert iqms(analyze(f"{path} --metric score")) == {"a": 3}
