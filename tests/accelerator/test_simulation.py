import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.accelerator


def test_the_counts_that_a_real_device_does_not_tell(tmp_path):
    """The simulated device cannot share a process with a real one."""
    words = [sys.executable, "-m", "pytest", "-m", "accelerator", f"--basetemp={tmp_path}"]
    file = Path(__file__).with_name("test_waits.py")
    subprocess.run([*words, file], env=os.environ | {"RLTRIALS_SIMULATE": "1"}, check=True)
