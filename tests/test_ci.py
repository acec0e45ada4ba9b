from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]


def test_the_github_workflow_parses_and_each_step_does_one_thing():
    jobs = yaml.safe_load((ROOT / ".github/workflows/check.yml").read_text())["jobs"]
    steps = [step for job in jobs.values() for step in job["steps"]]
    assert all(isinstance(step.get("run", step.get("uses")), str) for step in steps)
    assert ".ci/run" in [step.get("run") for step in steps]
