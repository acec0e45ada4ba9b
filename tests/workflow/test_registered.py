"""A registration's life, through the command line and real Snakemake."""

import pytest


@pytest.mark.slow
def test_a_registered_study_is_held_to_its_plan(lab):
    lab.write_one_run()
    assert "before any result existed" in lab.cli("register", "plan.yaml")
    lab.run("results/tiny/stats.json")
    stats = lab.json("stats.json")
    assert (stats["registration"], stats["registered"]["results_existed"]) == ("registered", False)

    (lab.folder / "overlay.yaml").write_text("seeds: [2]")
    assert "seeds: [1] -> [2]" in lab.run(overlays=["overlay.yaml"], succeeds=False)
    assert "budget: 128 -> 64" in lab.run("--config", "budget=64", succeeds=False)

    lab.run("results/tiny/exploratory/stats.json", "--config", "exploratory=true", "metric=length")
    explored = lab.json("exploratory/stats.json")
    assert (explored["registration"], explored["metric"]) == ("exploratory", "length")
    assert lab.json("stats.json") == stats

    lab.edit(evaluation={"episodes": 4})
    assert "evaluation.episodes: 3 -> 4" in lab.run(succeeds=False)
    assert "after results existed" in lab.cli("amend", "plan.yaml", "--why", "Three were too few")
    lab.run()
    assert lab.json("stats.json")["registration"] == "amended"
    report = (lab.results / "report.html").read_text()
    for text in ("Three were too few", "evaluation.episodes: 3 -&gt; 4", "after results existed"):
        assert text in report
    assert (len(lab.ledger("train")), len(lab.ledger("evaluate"))) == (1, 2)

    # Hiding the results from `register` does not make a late registration an early one.
    (lab.folder / "tiny.registration.json").unlink()
    assert "belong to a registration that this plan lacks" in lab.run(succeeds=False)
    (lab.results / "registration.json").unlink()
    lab.cli("register", "plan.yaml", "--config", "results=elsewhere")
    lab.run("results/tiny/stats.json")
    assert lab.json("stats.json")["registered"]["results_existed"]
    assert not (lab.results / "report.html").exists(), "it was of the old registration"
