import pytest

from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.study.registration import register
from rltrials.workflow.preflight import check_components

SUITE = {
    "Small-v1": {"environment": {"options": {"gain": 1}}, "low": 0, "high": 100},
    "large": {"environment": {"options": {"gain": 10}}, "low": 0, "high": 1000},
}
OLD = {"files": "old/{task}/run{seed}.csv", "key": "reward", "final": "last"}
PUBLISHED = {"files": "paper.csv", "key": "score", "arm": "Rainbow"}


@pytest.fixture
def old(lab):
    for task, gain in (("Small-v1", 1), ("large", 10), ("unused", 1)):
        (lab.folder / "old" / task).mkdir(parents=True)
        for seed in range(11, 16):
            text = f"step,reward\n1,0\n2,{gain * seed}\n"
            (lab.folder / f"old/{task}/run{seed}.csv").write_text(text)
    rows = "Rainbow,,small,30\nRainbow,,large,500\nDQN,,small,1\nDQN,,large,1\n"
    (lab.folder / "paper.csv").write_text(f"arm,seed,task,score\n{rows}")
    claims = [{"id": name, "arm": "new", "beats": name} for name in ("old", "paper")]
    lab.write_dial({"new": {"mean": 80}}, suite=SUITE, seeds=[1, 2, 3], hypotheses=claims)
    lab.edit(arms={"old": {"logs": OLD}, "paper": {"logs": PUBLISHED}})
    return lab


def analysed(lab, play_out):
    check_components(lab.study())
    study = play_out(lab.study())
    summaries.scores(study)
    summaries.stats(study)
    return study


def test_the_tasks_of_a_suite_may_have_seeds_of_their_own(old, play_out):
    (old.folder / "old/large/run11.csv").rename(old.folder / "old/large/run101.csv")
    (old.folder / "old/large/run102.csv").write_text("step,reward\n1,0\n2,190\n")
    stats = analysed(old, play_out).stats()
    assert (stats.arms["old"].runs, stats.arms["old"].mean) == (11, pytest.approx(0.135))
    assert (stats.comparisons[0].verdict, stats.comparisons[0].n) == ("better", (3, 5))
    faster = {"id": "H", "arm": "new", "faster_than": "old", "reaches": 0.1, "step_share": 0.5}
    old.edit(hypotheses=[faster])
    with pytest.raises(UserError, match="old does not have the same seeds on every task"):
        check_components(old.study())


def test_old_logs_and_published_scores_are_arms_that_are_not_run(old, play_out):
    study = analysed(old, play_out)
    stats = study.stats()
    assert {run.arm.name for run in study.grid.runs.values()} == {"new"}
    logs, paper = stats.arms["old"], stats.arms["paper"]
    assert (logs.n, logs.iqm, logs.tasks["large"].mean) == (5, pytest.approx(0.13), 130)
    assert (paper.constant, paper.mean) == (True, pytest.approx(0.4))
    assert (logs.marks, paper.marks) == (["not run here"], ["not run here", "baseline"])
    assert [(c.verdict, c.n) for c in stats.comparisons] == [
        ("better", (3, 5)),
        ("better", (3, None)),
    ]
    assert "The scores of old were not measured here." in stats.comparisons[0].sentence
    warnings = " ".join(stats.warnings)
    assert "left out: unused" in warnings and "small was taken for Small-v1" in warnings
    assert {(row["arm"], row["imported"]) for row in old.table("scores.csv")} == {
        ("new", "0"),
        ("old", "1"),
        ("paper", "1"),
    }


def test_they_are_hashed_into_the_registration(old):
    before = old.grid()
    register(old.plan_file, before)
    (old.folder / "old/large/run12.csv").write_text("step,reward\n1,0\n2,99\n")
    assert old.grid().runs.keys() == before.runs.keys()
    with pytest.raises(UserError, match=r"arms\.old\.logs\.sha256"):
        old.study()


def test_stages_add_seeds_only_to_the_arms_that_are_run(old, play_out):
    old.edit(seeds=[1, 2, 3, 4, 5, 6], stages=3)
    stats = analysed(old, play_out).stats()
    assert [(c.look, c.n) for c in stats.comparisons] == [(1, (3, 5)), (2, (6, None))]


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        ({"old": {"logs": {"files": "old/{task}/absent"}}}, "arms.old.logs"),
        ({"old": {"logs": {"files": "old/large/run{seed}.csv"}}}, "no scores on Small-v1"),
        ({"old": {"learner": {"mean": 1}}}, "is not run, so it takes no learner"),
        ({"paper": {"logs": {"arm": "Rainbwo"}}}, "Did you mean 'Rainbow'"),
        ({"paper": {"logs": {"arm": None}}}, 'several arms .DQN, Rainbow.* `arm: "DQN"`'),
    ],
)
def test_logs_that_cannot_be_compared_are_refused_before_any_job(old, arms, message):
    old.edit(arms=arms)
    with pytest.raises(UserError, match=message):
        check_components(old.study())


def test_they_are_read_at_the_budget_or_at_one_of_their_own(old, play_out):
    for path in old.folder.glob("old/*/*.csv"):
        path.write_text(f"{path.read_text()}3,999\n4,999\n")
    stats = analysed(old, play_out).stats()
    assert stats.arms["old"].tasks["large"].mean == 130
    assert "Scores after the budget of 2 steps were left out" in " ".join(stats.warnings)
    old.edit(budget=8)
    with pytest.raises(UserError, match=r"no score near the budget of 8.*arms\.old\.budget"):
        check_components(old.study())
    old.edit(arms={"old": {"budget": 2}})
    stats = analysed(old, play_out).stats()
    assert (stats.arms["old"].step, stats.arms["new"].step) == (2, 8)


def test_arms_that_the_paths_name_are_not_pooled(old):
    for path in old.folder.glob("old/*/run1[12].csv"):
        path.rename(path.with_stem(path.stem.replace("run", "dqn")))
    old.edit(arms={"old": {"logs": {"files": "old/{task}/{arm}{seed}.csv"}}})
    with pytest.raises(UserError, match=r"several arms \(dqn, run\)"):
        check_components(old.study())
    old.edit(arms={"old": {"logs": {"arm": "dqn"}}})
    assert old.grid().imported["old"].seed_count == 2


def test_one_task_of_the_logs_does_not_count_for_two(old):
    old.edit(suite={"Small-v2": SUITE["large"] | {"environment": {"options": {"gain": 2}}}})
    with pytest.raises(UserError, match="Small-v1 would count for both Small-v1 and Small-v2"):
        check_components(old.study())


@pytest.mark.slow
def test_the_report_and_the_paper_mark_them(old, play_out, write_up):
    study = analysed(old, play_out)
    write_up(study)
    assert "(not run here)" in study.summaries.report.read_text()
    assert study.summaries.report.read_text().count("<small>not run here</small>") == 5
    for table in ("scores", "tasks", "seeds"):
        text = (study.summaries.paper / f"{table}.tex").read_text()
        assert "not run here" in text.replace("\\\\", " ")
    assert "old was not run here" in (study.summaries.paper / "methods.tex").read_text()
