from contextlib import contextmanager

import pytest

from rltrials.jobs import summaries
from rltrials.jobs.replay import replay
from rltrials.report.figures.catalog import study_figures


@pytest.fixture(scope="session")
def to_report(play_out):
    """Every job in the workflow's order, without Snakemake's seconds for each."""

    def run(study):
        study = play_out(study)
        for run in study.grid.replayed():
            replay(study, run.name, 1, 0)
        summaries.scores(study)
        summaries.stats(study)
        for name in study_figures(study.grid):
            summaries.figure(study, name)
        summaries.ledger(study)
        summaries.report(study)
        return study

    return run


@pytest.fixture(scope="session")
def browse(chromium):
    """Opens a report at a phone's width. It must be whole, silent, and ask for nothing."""

    @contextmanager
    def opened(report):
        address, events = report.as_uri(), []
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 390, "height": 800})
            page.on("request", lambda request: events.append(request.url))
            page.on("console", lambda message: events.append(message.text))
            page.on("pageerror", lambda error: events.append(error.message))
            page.goto(address)
            page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
            assert [event for event in events if not event.startswith("data:")] == [address]
            yield page

    return opened
