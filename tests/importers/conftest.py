import gzip
import json
import re
import shlex
from pathlib import Path

import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from rltrials.cli import app
from rltrials.errors import UserError
from rltrials.storage.runs import EvaluationRecord
from rltrials.storage.stats import Stats


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save():
    """Write text, bytes or JSON data, and pack it if the name ends in .gz."""

    def write(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        content = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
        return path

    return write


@pytest.fixture
def log_events():
    """Append (step, value) points to an event file."""

    def write(name, points, tag="return"):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            for step, value in points:
                event = Event(step=step, summary={"value": [{"tag": tag, "simple_value": value}]})
                RecordWriter(file).write(event.SerializeToString())
        return path

    return write


@pytest.fixture
def evaluated():
    """Write the evaluation of a study's run, given its `mean_return` by step."""

    def write(folder, seed, scores, task="t", **more):
        snapshots = [
            {
                "step": step,
                "task": task,
                "distinct_episodes": 1,
                "scores": {"mean_return": score},
                "episodes": [{"seed": 42, "metrics": {"mean_return": score}}],
            }
            for step, score in scores.items()
        ]
        Path(folder).mkdir(parents=True, exist_ok=True)
        arm = Path(folder).parent.name
        record = EvaluationRecord(arm=arm, seed=seed, settings={}, evaluations=snapshots, **more)
        record.write(Path(folder, "evaluation-1.json"))

    return write


@pytest.fixture
def analyze(tmp_path):
    """The statistics that a command line gives."""

    def run(line):
        out = tmp_path / ".out"
        words = ["analyze", *shlex.split(line), "--out", str(out), "--no-figures"]
        app(words, standalone_mode=False)
        return Stats.read(out / "stats.json")

    return run


@pytest.fixture
def follow(analyze):
    """Follow the first advice of each refusal. Gives the advice and the statistics."""

    def run(paths, metric, **flags):
        advice = []
        for _ in range(4):
            try:
                return advice, analyze(f"{paths} --metric {metric} {' '.join(flags.values())}")
            except UserError as error:
                advice.append(re.search(r"`(.+?)`", str(error))[1])
                flags[advice[-1].split()[0]] = advice[-1]
        raise AssertionError(f"The advice leads nowhere: {advice}")

    return run
