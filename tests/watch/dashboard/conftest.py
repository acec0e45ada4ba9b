import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rltrials.storage.stats import DecisionRule, Stats


@pytest.fixture(scope="module")
def browser(chromium):
    expect.set_options(timeout=45_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with closing(browser.new_page(viewport={"width": 1366, "height": 900})) as page:
        page.set_default_timeout(45_000)
        yield page


@pytest.fixture(scope="session")
def watching():
    """Runs `rltrials watch` in a folder. The first line of its output has its address."""

    @contextmanager
    def started(folder, *arguments, refresh=1):
        command = [Path(sys.executable).with_name("rltrials"), "watch", *arguments]
        command += ["--port", "0", "--refresh", str(refresh)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, cwd=folder, **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    return started


@pytest.fixture
def write_stats():
    """Gives a study the stats.json of its protocol, with no results in it."""

    def write(study):
        study.protocol_file.touch()
        Stats(
            metric="return",
            registration="exploratory",
            metrics={},
            analysis=DecisionRule(version=2, **study.plan.analysis.model_dump()),
            stages=None,
            tasks=[],
            independent_tasks=False,
            arms={},
            profile_thresholds=[],
            comparisons=[],
            paired_baseline=None,
            paired=[],
            warnings=[],
        ).write(study.summaries.stats)

    return write
