import shutil
import subprocess
from pathlib import Path

WORKFLOW = Path(__file__).parents[1] / ".github/workflows/check.yml"


def test_the_github_workflow_passes_actionlint(needs):
    needs(shutil.which("actionlint"), "actionlint")
    done = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
