"""The Pokemon plans: whole without a cartridge, and in small on the bundled game."""

import json
import re
import zipfile
from pathlib import Path

import pytest

from rltrials.api.settings.base import merge
from rltrials.study.loading import load_grid
from rltrials.study.study import Study

STUDIES = Path(__file__).parents[2] / "studies"
RED = "ea9bcae617fdf159b045185467ae58b2e4a48b9a"
SMALL = {
    "study": "tiny",
    "exploratory": True,
    "environment": {
        "game": "lantern",
        "max_steps": 16,
        "start": ["post_intro", "post_companion", "post_errand"],
        "evaluation_starts": ["post_intro"],
    },
    "learner": {
        **{"n_envs": 2, "n_steps": 16, "batch_size": 16, "n_epochs": 1, "net_arch": [16]},
        **{"channels": [8, 16, 16], "features_dim": 64, "lstm_hidden_size": 32},
    },
    "seeds": [1],
    "stages": None,
    "budget": 128,
    "snapshots": 1,
    "evaluation": {"episodes": 2},
    "device": "cpu",
}
HELD_OUT = {
    "environment": {"evaluation_starts": ["pre_keeper", "post_badge"]},
    "metric": "maps",
    "hypotheses": [{"id": "H2b", "arm": "hybrid", "beats": "symbolic"}],
}


@pytest.mark.parametrize(
    ("name", "jobs"),
    [
        ("pilot", {"prepare": 1, "train": 9, "evaluate": 9, "baseline": 3}),
        ("main", {"prepare": 3, "trial": 250, "winner": 5, "train": 40, "evaluate": 40}),
        ("ablations", {"prepare": 3, "train": 48, "evaluate": 48, "baseline": 8}),
        ("transfer", {"prepare": 4, "train": 24, "evaluate": 24, "baseline": 8}),
    ],
)
@pytest.mark.slow
def test_a_dry_run_needs_no_rom(lab, name, jobs):
    said = lab.cli("run", STUDIES / f"pokemon-{name}.yaml", "--dry-run", "--quiet", "rules")
    counts = {rule: int(count) for rule, count in re.findall(r"(?m)^(\w+) +(\d+)$", said)}
    assert jobs.items() <= counts.items()
    assert ("(registered)" if name == "pilot" else "(amended)") in said
    assert ("too few seeds" in said) == (name == "pilot")


@pytest.mark.parametrize("rom", [None, "red.zip", "other.gb"])
@pytest.mark.slow
def test_a_run_without_the_right_rom_stops_before_any_job(lab, rom):
    (lab.folder / "other.gb").write_bytes(bytes(2**15))
    with zipfile.ZipFile(lab.folder / "red.zip", "w") as archive:
        archive.write(lab.folder / "other.gb", "red.gb")
    given = ["--config", f"rom={rom}"] if rom else []
    said = lab.cli("run", STUDIES / "pokemon-pilot.yaml", *given, succeeds=False)
    assert "Pokemon Red" in said and RED in said
    assert not list(lab.folder.glob("results/*/attempts"))


def in_small(lab, name, overlay):
    plan = STUDIES / f"pokemon-{name}.yaml"
    config = merge(SMALL, overlay) | {"results": lab.folder / "results"}
    return Study(*load_grid([plan], config, plan), registration=None)


@pytest.mark.slow
def test_every_ablation_trains_otherwise_than_the_full_agent(lab, play_out):
    grid = play_out(in_small(lab, "ablations", {})).grid
    curves = {run.paths.curve.read_text() for run in grid.runs.values() if run.arm.trained}
    assert len(curves) == len(grid.arms) == 6


@pytest.mark.slow
def test_transfer_is_scored_from_states_that_training_never_began_in(lab, play_out):
    grid = play_out(in_small(lab, "transfer", HELD_OUT)).grid
    for run in grid.runs.values():
        entries = json.loads(grid.evaluation_file(run).read_text())["evaluations"]
        assert [entry["task"] for entry in entries] == ["post_badge", "pre_keeper"]
        assert all("lighthouse" in e["episodes"][0]["details"]["maps"] for e in entries)
