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
                if advice[-1].startswith("--"):
                    flags[advice[-1].split()[0]] = advice[-1]
                else:
                    paths = advice[-1]
        raise AssertionError(f"The advice leads nowhere: {advice}")

    return run
