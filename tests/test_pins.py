import runpy
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]


def pins(lines):
    return dict(line.split("==") for line in lines if not line.startswith("#"))


def conda_pins(name):
    return pins(yaml.safe_load((ROOT / f"envs/{name}.yaml").read_text())["dependencies"][-1]["pip"])


@pytest.mark.parametrize("name", ["analysis", "compute"])
def test_conda_files_keep_to_the_pins(name):
    constraints = pins((ROOT / "constraints.txt").read_text().splitlines())
    assert conda_pins(name).items() <= constraints.items(), "Run envs/pin.py."


def test_the_compute_environment_has_every_dependency_of_a_job():
    wanted = runpy.run_path(str(ROOT / "envs/pin.py"))["job_requirements"]()
    assert {need.name for need in wanted} <= set(conda_pins("compute")), "Run envs/pin.py."
    assert "torch" not in conda_pins("analysis")
