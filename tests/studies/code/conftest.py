import pytest

from rltrials_studies.code import seccomp
from rltrials_studies.code.sandbox import Sandbox


@pytest.fixture(scope="session")
def sandbox(needs):
    needs(seccomp.program(), "Linux on x86-64 or ARM64")
    with Sandbox() as started:
        yield started
