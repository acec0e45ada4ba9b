"""examples/hydra, with Hydra itself in an environment of its own."""

import yaml

from rltrials.verify.folder import verify


def test_two_factors_and_tuning_reach_hydra_and_end_in_a_paper(
    example, libraries, finish, write_up
):
    project = example("hydra")
    (project.path / ".venv").symlink_to(libraries)
    project.lab.edit(seeds=[1, 2], budget=2000, snapshots=2, analysis={"resamples": 100})
    project.lab.edit(tuning={"trials": 1, "budget": 2000})
    write_up(study := finish(project.lab))
    for run in study.grid.runs.values():
        (file,) = run.paths.work.rglob(".hydra/config.yaml")
        config, winner = yaml.safe_load(file.read_text()), study.grid.searches[run.arm.name].winner
        lr, algo = winner.values["options.algo.lr"], run.arm.name.partition("-")[0]
        assert config["algo"] == {"on_policy": algo == "sarsa", "lr": lr}
        assert config["explore"]["anneal"] is run.arm.name.endswith("annealed")
        assert (config["seed"], config["steps"]) == (run.seed, 2000)
    assert [claim.metric for claim in study.stats().comparisons] == ["return", "falls", "return"]
    assert (study.summaries.paper / "figures/sample_efficiency_falls.pdf").exists()
    assert not verify(study.summaries.folder, study, ()).faults
