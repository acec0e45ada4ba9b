import pytest

import rltrials
from rltrials.cli.new import starters, write_starter
from rltrials.errors import UserError
from rltrials.study.loading import load_grid
from rltrials.study.registration import binding_registration


def grid_of(plan):
    return load_grid([plan], {"results": plan.parent / "results"}, plan)[1]


@pytest.mark.parametrize("starter", starters())
def test_every_starter_is_a_valid_plan_of_the_given_name(tmp_path, starter):
    plan, *_ = write_starter("mine", starter, tmp_path)
    grid = grid_of(plan)
    assert grid.plan.study == "mine" and len(grid.arms) >= 1
    assert binding_registration(plan, grid) is None
    assert plan.read_text().count("$schema=") == 1 and (tmp_path / "plan.schema.json").exists()


@pytest.mark.parametrize("name", ["lantern-memory", "codereview-functions"])
def test_a_bundled_study_under_its_own_name_is_still_registered(tmp_path, name):
    plan, *_ = write_starter(name, name.removesuffix("-memory"), tmp_path)
    assert binding_registration(plan, grid_of(plan)).study == name


@pytest.mark.parametrize("name", ["no", "1e3", "007"])
def test_a_name_that_yaml_would_read_otherwise_stays_itself(tmp_path, name):
    assert grid_of(write_starter(name, "game", tmp_path)[0]).plan.study == name


def test_new_replaces_no_file_of_the_users(tmp_path):
    plan, source, _ = write_starter("first", "gymnasium", tmp_path)
    source.write_text("edited")
    write_starter("second", "gymnasium", tmp_path)
    assert source.read_text() == "edited"
    with pytest.raises(UserError, match="exists already"):
        write_starter(plan.name, "game", tmp_path)
    with pytest.raises(UserError, match="names a folder"):
        write_starter("../up", "game", tmp_path)
    with pytest.raises(UserError, match="Did you mean 'gymnasium'"):
        write_starter("third", "gymnasim", tmp_path)


@pytest.mark.slow
def test_run_takes_overlays_targets_and_flags(lab):
    (lab.folder / "seeds.yaml").write_text("seeds: [7, 8, 9]")
    (lab.folder / "budget.yaml").write_text("budget: 64")
    arguments = ["seeds.yaml", "results/other/scores.csv", "-n", "--configfile", "budget.yaml"]
    said = lab.cli("run", "plan.yaml", *arguments, "--config", "study=other")
    assert "Study other (exploratory): 2 arm(s) x 3 seed(s), 64 steps" in said
    assert "1 scores" in said and "1 report" not in said
    assert "is an overlay" in lab.cli("run", "seeds.yaml", succeeds=False)


@pytest.mark.slow
def test_commands_find_the_only_plan_of_a_folder(lab):
    assert "4 waiting" in lab.cli("status")
    lab.cli("new", "second", "--from", "game")
    assert "several: plan.yaml, second.yaml" in lab.cli("status", succeeds=False)


@pytest.mark.slow
def test_settings_are_spelt_alike_for_every_command(lab):
    assert "2 waiting" in lab.cli("status", "plan.yaml", "--config", "study=pilot", "seeds=[7]")
    for command in ("status", "run"):
        said = lab.cli(command, "plan.yaml", "--config", "learner.gamma=0.5", succeeds=False)
        assert "'learner={gamma: 0.5}'" in said
    assert lab.cli("--version") == f"rltrials {rltrials.__version__}\n"
