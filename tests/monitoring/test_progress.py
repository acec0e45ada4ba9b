from itertools import pairwise
from types import SimpleNamespace

from rltrials.monitoring.progress import TimeLeft


def statuses(second):
    """Ten runs of 20 s on two cores, of which one or both are idle for a moment between jobs."""
    for number in range(10):
        start = number // 2 * 20
        done = min(max(second - start, 0), 20)
        running = 0 < done < 19 - number % 2
        state = "running" if running else "done" if done == 20 else "waiting"
        yield SimpleNamespace(state=state, seconds_left=20 - done)


def test_the_time_left_does_not_jump_between_jobs():
    left = TimeLeft()
    shown = [left.update(list(statuses(second)), second) for second in range(1, 100)]
    assert all(0 < earlier - later < 1.5 for earlier, later in pairwise(shown))
    assert abs(shown[49] - 50) < 2
