from types import SimpleNamespace
from unittest import mock

import pytest

from rltrials.api.stalls import StallDetector


def first_stall(moments, busy):
    """The second at which a job is called stalled, if it made steps only at these."""
    began = 1000  # A real clock's fraction would round some pauses up past the limit.
    with mock.patch("time.monotonic", return_value=began):
        detector = StallDetector(60)
    for second in range(1, 3000):
        steps = sum(moment <= second for moment in moments)
        attempt = SimpleNamespace(steps=steps, evaluation_steps=0, cpu_seconds=second * busy)
        if since := detector.stalled_since(attempt, began + second):
            return second, round(since - began)
    return None


@pytest.mark.parametrize(
    ("moments", "busy", "found"),
    [
        ([], 0, (61, 0)),
        ([1, 2, 3], 0, (64, 3)),
        ([1, 2, 3], 1, (604, 3)),
        ([500, 1000, 1900, 2900], 1, None),
        (range(30, 3000, 30), 0, None),
    ],
)
def test_a_job_stalls_only_when_its_pause_is_unusual(moments, busy, found):
    assert first_stall(moments, busy) == found
