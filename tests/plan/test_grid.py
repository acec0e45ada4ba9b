from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rltrials.errors import UserError
from rltrials.plan.snapshots import snapshot_steps
from rltrials.study.comparability import comparability_warnings
from rltrials.study.loading import load_grid


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"budgit": 5}, "unknown key 'budgit'. Did you mean 'budget'"),
        ({"learner": {"learning_rat": 1}}, "learner: unknown key 'learning_rat'"),
        ({"arms": {"fast": {"learner": {"gama": 1}}}}, "arms.fast.learner: unknown key 'gama'"),
        ({"learner": {"kind": "ppp"}}, "unknown kind 'ppp'. Did you mean 'ppo'"),
        ({"learner": {"gamma": "0,99"}}, "learner.gamma: the comma in '0,99'"),
        ({"seeds": [1, 7, 7]}, "seeds: 7 is a duplicate"),
        ({"seeds": []}, "seeds: give at least one"),
        ({"seeds": 5}, r"seeds: .*\[1, 2, 3\]"),
        ({"budget": 0}, "budget: input should be greater"),
        ({"budget": True}, "budget: expected a number"),
        ({"metric": "retrun"}, "unknown metric 'retrun'. Did you mean 'return'"),
        ({"hypotheses": [{"id": "H1", "arm": "fats", "beats": "slow"}]}, "H1: unknown arm 'fats'"),
        ({"hypotheses": [{"id": "H", "arm": "fast", "beats": "slow"}] * 2}, "'H' is used twice"),
        ({"arms": {"../up": {}}}, "'../up' names a folder"),
        ({"arms": {"random": {}}, "baselines": ["random"]}, "a baseline has this name"),
        ({"baselines": ["oracle"]}, "unknown baseline 'oracle'"),
        ({"only_seeds": "9"}, "unknown seed '9'"),
        ({"arms": {"fast": {"environment": {"id": "Acrobot-v1"}}}}, "the same tasks"),
    ],
)
def test_a_fault_is_named(lab, change, message):
    lab.edit(**change)
    with pytest.raises(UserError, match=message):
        lab.grid()


@pytest.mark.parametrize(
    "change",
    [
        {"seeds": [3, 2, 1]},
        {"question": "Why?", "hypotheses": [], "metric": "length", "analysis": {"alpha": 0.01}},
        {"evaluation": {"episodes": 50}},
        {"learner": {"gamma": 0.99}},
        {"device": "cuda", "rom": "x.gb", "results": "y", "resources": {"train": {"threads": 8}}},
        {"budget": 127},
    ],
)
def test_what_decides_no_result_keeps_the_runs(lab, change):
    assert set(lab.grid().runs) <= set(lab.grid(**change).runs)


@pytest.mark.parametrize("change", [{"learner": {"gamma": 0.9}}, {"budget": 256}, {"snapshots": 4}])
def test_what_decides_a_result_renames_the_trained_runs(lab, change):
    kept = set(lab.grid().runs) & set(lab.grid(**change).runs)
    assert {name.split("/")[1] for name in kept} == {"random"}


SCRIPT = {"kind": "command", "run": "true {seed} {budget}"}


@pytest.mark.parametrize(
    "change",
    [
        {
            "environment": {"kind": "external", "metrics": {"loss": {"lower_is_better": True}}},
            "learner": SCRIPT | {"scores": {"files": "log.csv", "key": "loss", "final": "last"}},
            "metric": "loss",
        },
        {"arms": {"random": {}}},
        {"arms": {"slow": {"environment": {"id": "Acrobot-v1"}}}},
    ],
)
def test_the_default_baseline_is_left_out_where_it_cannot_be_played(lab, change):
    assert list(lab.grid().baselines) == ["random"]
    lab.write(**{"arms": {"slow": {}}, "hypotheses": []} | change)
    assert not lab.grid().baselines
    with pytest.raises(UserError):
        lab.grid(baselines=["random"])


def test_a_new_version_of_a_learner_renames_its_runs(lab, monkeypatch):
    before = lab.run_folder()
    monkeypatch.setattr(type(lab.grid().learner), "version", 1000)
    assert lab.run_folder() != before


def test_a_file_that_names_a_study_replaces_the_default_and_others_overlay(lab):
    overlay = lab.folder / "overlay.yaml"
    overlay.write_text("learner: {gamma: 0.5}\nbudget: 64")
    path, grid = load_grid([overlay, lab.plan_file], {"budget": 96}, Path("absent.yaml"))
    assert path == lab.plan_file
    assert (grid.learner.gamma, grid.learner.n_steps, grid.plan.budget) == (0.5, 32, 96)
    assert load_grid([overlay], {}, lab.plan_file)[1].plan.budget == 64


def test_some_arms_and_seeds_can_go_first(lab):
    selected = lab.grid(only_arms="fast,random", only_seeds=2).selected()
    assert [(run.arm.name, run.seed) for run in selected] == [("fast", 2), ("random", 2)]


@given(st.integers(1, 10**9), st.integers(1, 50), st.integers(1, 10**5))
def test_snapshots_are_whole_updates_that_end_just_past_the_budget(budget, snapshots, stride):
    steps = snapshot_steps(budget, snapshots, stride)
    assert all(step > 0 and step % stride == 0 for step in steps)
    assert list(steps) == sorted(set(steps))
    assert len(steps) == min(snapshots, steps[-1] // stride)
    assert budget <= steps[-1] < budget + stride


def test_an_arm_of_another_kind_inherits_what_applies(lab):
    lab.edit(arms={"other": {"learner": {"kind": "a2c"}}})
    assert lab.grid().arms["other"].learner.n_steps == 32
    with pytest.raises(UserError, match="unknown key 'n_epochs'"):
        lab.grid(arms={"other": {"learner": {"n_epochs": 2}}})


def test_arms_that_are_measured_differently_get_a_warning(lab):
    assert comparability_warnings(lab.grid()) == []
    lab.edit(arms={"fast": {"environment": {"max_episode_steps": 900}}})
    (warning,) = comparability_warnings(lab.grid())
    assert "max_episode_steps get no verdict" in warning and "fast and slow" in warning

    changes = {"observation": "symbolic", "rewards": {"tile": 9}}
    lab.write(environment={"kind": "gameboy"}, arms={"slow": {}, "fast": {"environment": changes}})
    assert "differ in rewards get" in comparability_warnings(lab.grid())[0]
    assert comparability_warnings(lab.grid(metric="progress")) == []


def test_two_plans_at_once_are_refused(lab):
    other = lab.folder / "other.yaml"
    other.write_text("study: other")
    with pytest.raises(UserError, match=r"Both plan\.yaml and other\.yaml"):
        load_grid([lab.plan_file, other], {}, other)


def test_other_evaluation_starts_are_evaluated_anew_on_the_same_runs(lab):
    lab.write(environment={"kind": "gameboy"})
    starts = ([], ["post_badge"], ["pre_keeper"])
    grids = [lab.grid(environment={"evaluation_starts": names}) for names in starts]
    assert len({tuple(grid.runs) for grid in grids}) == 1
    assert len({grid.evaluation_key for grid in grids}) == 3


def test_arms_that_differ_only_in_a_setting_with_no_effect_get_a_warning(lab):
    def warnings(**given):
        arms = {"fast": {"learner": {"clip_high": 0.28, **given}}, "slow": {"learner": given}}
        lab.write(
            environment={"kind": "boardsim"},
            learner={"kind": "grpo", "model": "some/model"},
            arms=arms | {"other": {"learner": {"loss": "grpo"}}},
            baselines=[],
            metric="return",
        )
        return comparability_warnings(lab.grid())

    (warning,) = warnings()
    assert "do the very same" in warning and "(fast and slow)" in warning
    assert warnings(minibatches=2) == []
