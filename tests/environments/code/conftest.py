import pytest

from rltrials.environments.code import seccomp
from rltrials.environments.code.sandbox import Sandbox


@pytest.fixture(scope="session")
def sandbox(needs):
    needs(seccomp.program(), "Linux on x86-64 or ARM64")
    with Sandbox() as started:
        yield started
