"""Run many of the generated plans of tests/generated, each against the oracle and the rules."""

import argparse
import inspect
import os
import shutil
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from multiprocessing import get_context
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import conftest
from generated.cases import FEATURES, generate
from generated.checks import check
from generated.running import InProcess, Refused

OUTCOMES = ("verified", "refused", "failed")


def try_plan(folder: Path) -> tuple[int, str, list[str]]:
    """The seed that the folder is named after, its outcome, and its verdicts or the reason."""
    case = generate(int(folder.name))
    user = InProcess(inspect.unwrap(conftest.play_out)(), inspect.unwrap(conftest.write_up)())
    try:
        outcome, details = "verified", check(case, folder, user)
    except Refused as refusal:
        outcome, details = "refused", [case.reason(refusal)]
    except Exception as error:  # noqa: BLE001 (any fault is a finding)
        (folder / "fault.log").write_text(traceback.format_exc())
        return case.seed, "failed", [f"{type(error).__name__}: {error}"]
    shutil.rmtree(folder)
    return case.seed, outcome, details


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plans", type=int, default=500)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first plan")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--feature", choices=FEATURES, help="skip the plans without it")
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.plans)
    seeds = [seed for seed in seeds if not given.feature or generate(seed).has(given.feature)]
    scratch = Path(tempfile.mkdtemp(prefix="plans-"))
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    said: dict[str, Counter[str]] = defaultdict(Counter)
    with get_context("spawn").Pool(given.workers) as pool:
        for seed, outcome, details in pool.imap_unordered(
            try_plan, [scratch / str(seed) for seed in seeds]
        ):
            for name in ("all plans", *generate(seed).features):
                counts[name][outcome] += 1
            said[outcome].update(details)
            if outcome == "failed":
                print(f"Seed {seed} failed in {scratch / str(seed)}. {details[0]}", flush=True)
        pool.close()
        pool.join()
    print("\n| Feature | Verified | Refused | Failed |\n|---|--:|--:|--:|")
    for name in filter(counts.__contains__, ("all plans", *FEATURES)):
        print(f"| {name} |", *(f"{counts[name][outcome]} |" for outcome in OUTCOMES))
    for title, outcome in ("Verdicts", "verified"), ("Refused for", "refused"):
        print(f"\n{title}:", ", ".join(f"{text} {n}" for text, n in said[outcome].most_common()))
    print("\nOnly the plans with drawn_figures had their figures drawn. The others' were blank.")
    print(f"A plan took {sum(os.times()[2:4]) / len(seeds):.1f} CPU seconds.")
    if said["failed"]:
        sys.exit(1)
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
