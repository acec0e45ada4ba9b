import json
import shutil
from statistics import fmean

import pytest

from rltrials.storage.curves import read_curve

pytestmark = pytest.mark.slow

SMALL = {"seeds": [1], "snapshots": 1, "baselines": [], "hypotheses": []}


def only_run(study, arm):
    (run,) = (run for run in study.grid.runs.values() if run.arm.name == arm)
    return run


def test_the_tutorial_prints_what_it_shows_and_its_paper_compiles(reader, needs):
    for page in ("tutorial.md", "guides/paper.md", "guides/clusters.md", "guides/changes.md"):
        reader.follow(page)
    assert (reader.folder / "rows.txt").read_text() == "57\n"
    needs(shutil.which("pdflatex"), "pdflatex")
    shutil.copytree(reader.folder / "results/cartpole/paper", reader.folder / "cartpole")
    reader.lab.call(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"])


@pytest.mark.parametrize("guide", ["datasets", "designs", "logs"])
def test_the_plans_of_a_guide_pass_the_checks(reader, guide):
    reader.follow(f"guides/{guide}.md")
    assert reader.plans
    for plan in reader.plans:
        assert len(reader.study(plan).grid.every_arm()) >= 2


def test_the_subclassed_algorithm_trains_and_logs_its_column(reader, play_out):
    reader.follow("guides/suites.md")
    assert reader.study("mujoco.yaml").plan.budget_of("sac", "walker") == 2_000_000
    study = reader.study("pendulum.yaml", **SMALL, budget=120, evaluation={"episodes": 1})
    assert read_curve(only_run(play_out(study), "mine").paths.curve)[-1]["policy_delay"] == 4


def test_the_scripts_policy_is_loaded_and_evaluated(reader, play_out):
    reader.follow("guides/scripts.md")
    study = play_out(reader.study("baselines.yaml", **SMALL, budget=500))
    evaluation = json.loads(study.grid.evaluation_file(only_run(study, "plain")).read_text())
    assert len(evaluation["evaluations"][-1]["episodes"]) == 20


def test_the_random_search_learns_to_dock(reader, play_out):
    reader.follow("guides/environments.md")
    arms = {"near": {"budget": 1}, "far": {"budget": 1}}
    study = reader.study("docking.yaml", **SMALL, arms=arms, learner={"n_envs": 1, "n_steps": 64})
    curve = read_curve(only_run(play_out(study), "search").paths.curve)
    returns = [row["return"] for row in curve]
    assert fmean(returns[-20:]) > fmean(returns[:5])
