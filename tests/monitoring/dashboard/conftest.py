import pytest

from rltrials.storage.stats import DecisionRule, Stats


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
