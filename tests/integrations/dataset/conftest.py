import json
import shutil
from pathlib import Path

import pytest


def write_sums(file, pairs):
    rows = ({"prompt": f"{a}+{b}", "answer": a + b, "first": a} for a, b in pairs)
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


@pytest.fixture
def sums(lab):
    """A plan on 10 training rows and 24 test rows, two for each first number."""
    shutil.copy(Path(__file__).with_name("pupil.py"), lab.folder)
    lab.write_sums = lambda name, pairs: write_sums(lab.folder / name, pairs)
    lab.write_sums("train.jsonl", [(a, 0) for a in range(10)])
    lab.write_sums("test.jsonl", [(a, b) for a in range(12) for b in (1, 2)])
    lab.write(
        environment={
            "kind": "dataset",
            "train": "train.jsonl",
            "test": "test.jsonl",
            "rewards": {"pupil:correct": 1, "pupil:tidy": 0.5},
        },
        learner={"kind": "pupil:Pupil"},
        arms={"taught": {"learner": {"knows": 4}}},
        baselines=["base"],
        budget=4,
        snapshots=1,
        evaluation={},
        analysis={"resamples": 100},
        metric="correct",
        hypotheses=[{"id": "H1", "arm": "taught", "beats": "base"}],
    )
    return lab
