import json

import pytest

from rltrials.api.component import Site
from rltrials_studies.code import seccomp
from rltrials_studies.debugzero.factory import DebugZero
from rltrials_studies.debugzero.verifier import VERIFIER


@pytest.fixture(scope="module", autouse=True)
def one_sandbox(needs):
    needs(seccomp.program(), "Linux on x86-64 or ARM64")
    VERIFIER.hold()
    yield
    while VERIFIER._holders:  # Tests leave their environments open.
        VERIFIER.release()


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """Makes settings whose bank is built, and returns them with their site."""
    site = Site(tmp_path_factory.mktemp("inputs"))

    def prepare(rows=None, **given):
        if rows:
            path = tmp_path_factory.mktemp("functions") / "functions.jsonl"
            path.write_text("\n".join(map(json.dumps, rows)))
            given["functions"] = str(path)
        settings = DebugZero(**given)
        if not site.folder(settings.bank).exists():
            site.folder(settings.bank).mkdir()
            settings.bank.build(site)
        return settings, site

    return prepare
