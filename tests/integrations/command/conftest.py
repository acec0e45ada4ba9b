import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def libraries(needs):
    """A virtual environment with Hydra, gin, tyro, absl and JAX, and without rltrials."""
    folder = Path(sys.prefix) / "script-libraries"
    needs(folder.exists(), "Hydra and others in .venv/script-libraries (scripts/install.sh dev)")
    return folder
