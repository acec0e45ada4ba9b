import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.accelerator, pytest.mark.slow]


def test_every_learner_on_a_device(tmp_path):
    """In a process of their own, since nothing takes the simulated device back."""
    words = [sys.executable, "-m", "pytest", "-m", "accelerator", f"--basetemp={tmp_path}"]
    subprocess.run([*words, "-p", "no:cacheprovider"], cwd=Path(__file__).parents[1], check=True)
