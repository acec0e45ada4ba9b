import pytest

from rltrials.jobs import summaries
from rltrials.provenance.registration import binding_registration
from rltrials.study.study import Study


@pytest.fixture(scope="session")
def finish(play_out):
    """Runs a lab's jobs in this process, as far as stats.json, and returns the study."""

    def run(lab, **config):
        grid = lab.grid(**config)
        study = Study(lab.plan_file, grid, binding_registration(lab.plan_file, grid))
        study.freeze()
        study = play_out(study)
        summaries.scores(study)
        summaries.stats(study)
        return study

    return run
