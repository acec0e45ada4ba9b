"""How often intervals and verdicts are wrong, on simulated studies whose truth is known.

    python benchmarks/calibration.py [TRIALS [WORDS]]

Every study goes through the functions that analyse a real one. The run fails if a rate misses its
target by more than three standard errors. A row without a target is there for comparison.
WORDS leaves only the rows whose name holds them, as in `calibration.py 500 IQM`.
"""

import itertools
import json
import math
import sys
from collections.abc import Iterator
from functools import cache

import numpy as np
from simulated.coverage import coverage_rows, width_table
from simulated.faults import fault_rows
from simulated.questions import limit_power_rows, question_rows
from simulated.scores import RULE, SEEDS, SHAPES, STAGES, UNSEEN, Row, Tasks
from simulated.verdicts import BEATS, WINS, verdict_rows

from rltrials.analysis.power import Scenario, simulate
from rltrials.analysis.samples import Sample
from rltrials.plan.hypotheses import Hypothesis


def table(title: str, rows: Iterator[Row], trials: int) -> Iterator[tuple[str, float, float]]:
    """Print it, and yield each target's rate of errors beside the one allowed."""
    print(
        f"\n| {title}, at 5 / 10 / 20 seeds | {' | '.join(SHAPES)} |\n|---|{'--:|' * len(SHAPES)}"
    )
    for row in rows:
        rates = {shape: [row.rate(shape, seeds, trials) for seeds in SEEDS] for shape in SHAPES}
        cells = (" / ".join(f"{100 * rate:.1f}" for rate in found) for found in rates.values())
        print(f"| {row.name} | {' | '.join(cells)} |", flush=True)
        shapes = [
            shape for shape in SHAPES if shape != UNSEEN or "IQM" in row.name or row.on_every_shape
        ]
        held = [rate for shape in shapes for rate in rates[shape]]
        if row.at_least:
            yield row.name, 1 - min(held), 1 - row.at_least
        elif row.at_most < 1:
            yield row.name, max(held), row.at_most


def staged_table(trials: int) -> Iterator[tuple[str, float, float]]:
    claims = [Hypothesis(id=a + b, arm=a, beats=b) for a, b in itertools.combinations("abc", 2)]
    print("\n| Stages of 5 up to 20 | Studies with a false verdict |\n|---|--:|")
    for shape in SHAPES:
        false = 0
        for scores in Tasks().draw(shape, (trials, 3, 20), np.random.default_rng(0)):
            arms = dict(zip("abc", map(Sample, scores), strict=True))
            false += any(d.verdict in WINS for d in simulate(claims, arms, RULE, STAGES))
        print(f"| Three hypotheses on like arms, {shape} | {100 * false / trials:.1f} |")
        yield f"Stages, {shape}", false / trials, 0.05

    @cache
    def staged(effect: float) -> tuple[float, float]:
        return Scenario(BEATS, effect, 1, RULE, stage_size=5).power(20, 2 * trials)[1:]

    @cache
    def fixed_seeds(effect: float) -> int:
        """The fewest seeds that match the stages' power."""
        fixed, wanted = Scenario(BEATS, effect, 1, RULE), staged(effect)[0]
        return next(n for n in itertools.count(10) if fixed.power(n, 2 * trials).power >= wanted)

    print("\n| True effect | Power | Mean seeds | Fixed seeds of equal power | Saved |")
    print("|---|--:|--:|--:|--:|")
    # With no effect there is no power to match, so the fixed design is that for 1 SD.
    for effect, matched, saving in ((0, 1, 0.3), (1, 1, 0), (1.5, 1.5, 0.25)):
        (power, used), fixed = staged(effect), fixed_seeds(matched)
        print(
            f"| {effect} SD | {100 * power:.1f} | {used:.1f} | {fixed} | {1 - used / fixed:.0%} |"
        )
        yield f"Seeds used at {effect} SD", used / fixed, 1 - saving


def main(trials: int = 2000, words: str = "") -> None:
    def error(rate: float) -> float:
        return math.sqrt(rate * (1 - rate) / trials)

    print(f"Percent of {trials:,} studies. The standard error at 5% is {100 * error(0.05):.2f}.")
    tables = {
        "misses": ("Coverage", coverage_rows()),
        "false_verdicts": ("False verdicts", verdict_rows()),
        "questions": ("False verdicts on limits, areas and tasks", question_rows()),
        "limits": ("Power", limit_power_rows()),
        "faults": ("False verdicts with faulty seeds", fault_rows()),
    }
    found = {
        key: list(table(title, (row for row in rows if words in row.name), trials))
        for key, (title, rows) in tables.items()
    }
    if words in "Width of the IQM":
        found["widths"] = list(width_table(trials))
    if words in "Stages and power":
        found["stages"] = list(staged_table(trials))
        powers = {n: Scenario(BEATS, 1, 1, RULE).power(n, trials).power for n in (*SEEDS, 40)}
        each = ", ".join(f"{100 * power:.1f} at {n} seeds" for n, power in powers.items())
        print(f"\nPower at 1 SD: {each}")
        found["missed_effects"] = [("Power", 1 - powers[40], 0.05)]
    worst = {key: max(rate / most for _, rate, most in it) for key, it in found.items() if it}
    print(json.dumps({"ratios": {f"{key}_vs_target": round(r, 2) for key, r in worst.items()}}))
    rows = itertools.chain(*found.values())
    if failed := [name for name, rate, most in rows if rate > most + 3 * error(most)]:
        sys.exit(f"Not calibrated: {'; '.join(failed)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:])
