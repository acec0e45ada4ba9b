"""The CPU time of `rltrials.analyze` beside rliable's, and that of a first call in a new process.

rliable computes the four aggregates and the IQM's curve, each with its interval. rltrials also
computes each task's estimates and curve, the profiles, and a verdict on every pair of arms.
"""

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from types import ModuleType
from unittest import mock

import numpy as np

import rltrials

ARMS, SEEDS, TASKS, STEPS = 5, 10, 26, 20
FIRST_CALL = "import rltrials; rltrials.analyze({'a': [1, 2, 3, 4, 5], 'b': [3, 5, 6, 7, 9]}).arms"
Scores = dict[str, np.ndarray]


def made_up() -> Scores:
    generator = np.random.default_rng(0)
    levels = generator.lognormal(size=(TASKS, 1)) * np.linspace(0.05, 1, STEPS)
    return {
        f"arm{n}": (1 + n / 20) * levels * generator.lognormal(0, 0.3, (SEEDS, TASKS, STEPS))
        for n in range(ARMS)
    }


def import_rliable() -> tuple[ModuleType, ModuleType]:
    """The `arch` that it needs marks deprecated arguments in a way that pandas 3 refuses."""
    with mock.patch("pandas.util._decorators.deprecate_kwarg", lambda *_, **__: lambda f: f):
        from rliable import library, metrics
    return library, metrics


def with_rliable(scores: Scores, resamples: int) -> dict[str, float]:
    """As its README does it."""
    library, metrics = import_rliable()
    functions = (
        *(metrics.aggregate_iqm, metrics.aggregate_mean),
        *(metrics.aggregate_median, metrics.aggregate_optimality_gap),
    )
    finals = {arm: array[:, :, -1] for arm, array in scores.items()}
    estimates, _ = library.get_interval_estimates(
        finals, lambda x: np.array([function(x) for function in functions]), reps=resamples
    )
    library.get_interval_estimates(
        scores,
        lambda x: np.array([metrics.aggregate_iqm(x[..., step]) for step in range(STEPS)]),
        reps=resamples,
    )
    return {arm: values[0] for arm, values in estimates.items()}


def with_rltrials(scores: Scores, resamples: int) -> dict[str, float]:
    study = rltrials.analyze(scores, independent_tasks=True, analysis={"resamples": resamples})
    assert len(study.comparisons) == ARMS * (ARMS - 1) // 2
    return study.arms.iqm.to_dict()


def first_call() -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run([sys.executable, "-c", FIRST_CALL], check=True)
    return used() - before


def spread(seconds: list[float]) -> str:
    return f"{median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resamples", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    options, scores = parser.parse_args(), made_up()
    ways: dict[str, Callable[[Scores, int], dict[str, float]]] = {
        "rliable": with_rliable,
        "rltrials": with_rltrials,
    }
    # This imports both, and shows that they agree.
    theirs, ours = (list(way(scores, 100).values()) for way in ways.values())
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(options.rounds):
        for name, way in ways.items():
            began = time.process_time()
            way(scores, options.resamples)
            seconds[name].append(time.process_time() - began)
    for name, own in seconds.items():
        print(f"{name}: {spread(own)}")
    print(f"Ratio: {median(seconds['rliable']) / median(seconds['rltrials']):.1f}")
    print(f"Import and a first call: {spread([first_call() for _ in range(options.rounds)])}")


if __name__ == "__main__":
    main()
