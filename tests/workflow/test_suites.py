import shutil
from statistics import fmean

import pytest
import yaml

import rltrials
from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.jobs.replay import replay
from rltrials.report.figures.catalog import study_figures
from rltrials.storage.runs import TrialRecord
from rltrials.study.registration import register
from rltrials.watch.dashboard.study_state import read_state
from rltrials.workflow.bundle import BUNDLE
from rltrials.workflow.preflight import check_components

ARMS = {"good": {"mean": 80}, "poor": {"mean": 20}}
SUITE = {
    "small": {"environment": {"options": {"gain": 1}}, "low": 0, "high": 100},
    "large/v1": {"environment": {"options": {"gain": 1000}}, "low": 0, "high": 1e5, "budget": 6},
}


def analysed(lab, play_out):
    study = play_out(lab.study())
    study.freeze()
    summaries.scores(study)
    summaries.stats(study)
    return study


def report(study):
    for run in study.grid.replayed():
        replay(study, run.name, 1, 0)
    for name in study_figures(study.grid):
        summaries.figure(study, name)
    for job in (summaries.ledger, summaries.report):
        job(study)
    return study.summaries.report.read_text()


@pytest.fixture(scope="module")
def finished(new_lab, play_out):
    lab = new_lab()
    lab.write_dial(ARMS, suite=SUITE, seeds=[1, 2, 3])
    lab.edit(arms={"poor": {"suite": {"small": {"learner": {"diverges": [2]}}}}})
    lab.edit(suite={"small": {"floor": -5}})
    analysed(lab, play_out)
    return lab


def test_statistics_are_normalised_and_tables_stay_raw(finished):
    stats, rows = finished.study().stats(), finished.table("scores.csv")
    good, poor = stats.arms.values()
    raw = [
        float(r["return"])
        for r in rows
        if (r["arm"], r["task"], r["step"]) == ("good", "large/v1", "6")
    ]
    assert (
        good.tasks["large/v1"].mean == pytest.approx(fmean(raw)) == pytest.approx(80_000, rel=0.05)
    )
    assert good.mean == pytest.approx((good.tasks["small"].mean / 100 + fmean(raw) / 1e5) / 2)
    assert (good.curve.steps, good.tasks["large/v1"].curve.steps) == ([2, 4], [3, 6])
    assert (poor.failed, poor.failed_runs, poor.runs) == ([2], 1, 6)
    assert (poor.tasks["small"].scores["2"], poor.tasks["large/v1"].failed) == (-5, [])
    (result,) = stats.comparisons
    assert (result.verdict, result.p) == ("better", pytest.approx(2 / 20**2))
    assert "on normalised return" in result.sentence
    assert not any("scales" in warning for warning in stats.warnings)


def test_raw_scores_of_very_different_scales_get_a_warning(lab, play_out):
    raw = {name: {"environment": task["environment"]} for name, task in SUITE.items()}
    lab.write_dial(ARMS, suite=raw)
    assert "very different scales" in analysed(lab, play_out).stats().warnings[0]


def test_a_baseline_gives_the_same_scale_at_every_look(lab, play_out):
    suite = {name: task | {"low": "random"} for name, task in SUITE.items()}
    claim = {"id": "H1", "arm": "good", "non_inferior_to": "random", "margin": 1e-3}
    lab.write_dial({"good": {"mean": 30}}, suite=suite, baselines=["random"], hypotheses=[claim])
    lab.edit(seeds=[1, 2, 3, 4, 5, 6], stages=3, analysis={"alpha": 0.001})
    stats = analysed(lab, play_out).stats()
    random = stats.arms["random"].tasks["small"].scores
    assert len(random) == 6
    assert stats.references["small"] == (pytest.approx(fmean(random[s] for s in "123")), 100)


def test_a_trial_trains_on_every_task_and_scores_their_normalised_mean(lab, play_out):
    suite = SUITE | {"small": SUITE["small"] | {"low": "random"}}
    tuning = {"trials": 2, "budget": 1, "space": {"mean": {"low": 50, "high": 90}}}
    lab.write_dial({"a": {}}, suite=suite, seeds=[1], baselines=["random"], tuning=tuning)
    register(lab.plan_file, lab.grid())
    grid = play_out(lab.study()).grid
    search = grid.searches["a"]
    small, large = map(TrialRecord.read, search.files([search.winner.number]))
    assert large.score == pytest.approx(search.winner.values["mean"] / 100, abs=0.05)
    assert search.winner.score == pytest.approx((small.score + large.score) / 2) and small.score < 1
    assert {arm.learner.mean for arm in grid.by_task["a"]} == {search.winner.values["mean"]}
    assert lab.study().registration_status == "registered"


def test_load_gives_tables_and_policies(finished):
    results = rltrials.load(finished.results)
    assert len(results.scores) == 2 * 2 * 3 * 2 and len(results.episodes) == (2 * 2 * 3 - 1) * 3
    assert results.curves.groupby("task").step.max().to_dict() == {"small": 2, "large/v1": 6}
    assert results.ledger.groupby("task").steps.sum()["large/v1"] == 2 * 3 * 6

    policy = results.policy("good", 3, "large/v1")
    episode = results.episodes.query("arm == 'good' and seed == 3 and task == 'large/v1'").iloc[0]
    env = policy.make_environment()
    observation, _ = env.reset(seed=int(episode.episode))
    assert env.step(policy(observation))[1] == episode["return"]
    with pytest.raises(UserError, match=r"the tasks \['small', 'large/v1'\]"):
        results.policy("good", 3)
    with pytest.raises(UserError, match="No study has run in"):
        rltrials.load(finished.folder)


@pytest.mark.parametrize("table", ["scores", "episodes"])
def test_load_refuses_an_edited_table_and_takes_other_line_endings(finished, tmp_path, table):
    folder = shutil.copytree(finished.results, tmp_path / "copy")
    lines = (path := folder / f"{table}.csv").read_bytes().splitlines()
    path.write_bytes(b"\r\n".join([*lines, b""]))
    assert len(getattr(rltrials.load(folder), table)) == len(lines) - 1
    path.write_bytes(b"\n".join(lines[:-1]))
    with pytest.raises(UserError, match=rf"{table}\.csv was edited"):
        getattr(rltrials.load(folder), table)


def test_the_dashboard_shows_one_tasks_curves_at_a_time(finished):
    state = read_state(finished.results)
    assert state.tasks == list(SUITE)
    frames = state.on_task("large/v1").frames()
    assert [len(curve) for curve in frames["good"].values()] == [6, 6, 6]


@pytest.mark.slow
def test_the_report_the_paper_and_the_cards_know_tasks(finished):
    study = finished.study()
    page = report(study)
    summaries.paper(study)
    summaries.cards(study)
    mean = f"{study.stats().arms['good'].tasks['large/v1'].mean:,.0f}"
    assert 'id="task_curves"' in page and f"<td>{mean}<br>" in page
    assert "poor seed 2 on small diverged" in page
    assert mean.replace(",", "{,}") in (study.summaries.paper / "tasks.tex").read_text()
    assert "arm/good/task/small/mean_ci" in (study.summaries.paper / "macros.tex").read_text()
    assert "good on large/v1, seed 1" in (study.summaries.cards / "good/large_v1+1.md").read_text()


@pytest.mark.slow
def test_a_new_task_trains_only_that_task(lab):
    lab.write_dial({"a": {}}, suite=SUITE, seeds=[1])
    lab.run("--config", "only_tasks=small")
    assert [row["task"] for row in lab.ledger()] == ["small"]
    lab.scores()
    assert [row["task"] for row in lab.ledger()] == ["small", "large/v1"]
    assert "a on large/v1" in lab.cli("estimate", "plan.yaml", "--seconds", "0")


SMALL = {
    "mujoco": {"budget": 128, "arms": {"ppo": {"learner": {"options": {"n_steps": 64}}}}},
    "atari": {
        "budget": 128,
        "arms": {"ppo": {"learner": {"n_envs": 2, "options": {"n_steps": 32, "batch_size": 64}}}},
        "baselines": [],
    },
    "minigrid": {"budget": 1024},
}


@pytest.mark.slow
@pytest.mark.parametrize("example", SMALL)
def test_a_standard_benchmark_goes_from_its_short_plan_to_a_report(lab, play_out, example):
    text = (BUNDLE / "examples" / example / "plan.yaml").read_text()
    assert len(text.splitlines()) <= 25
    lab.plan = yaml.safe_load(text) | {"study": "tiny", "seeds": [1], "snapshots": 1}
    lab.edit(**SMALL[example], evaluation={"episodes": 1}, environment={"max_episode_steps": 30})
    check_components(lab.study())
    study = analysed(lab, play_out)
    assert not study.stats().any_failed and len(study.stats().references) == 2
    page = report(study)
    assert all(task in page for task in study.plan.suite)
