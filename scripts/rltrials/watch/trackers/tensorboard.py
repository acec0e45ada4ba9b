"""One event file for each run, under the study's `tensorboard/ARM/SEED-HASH/`."""

import io
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from rltrials.storage.records import Record
from rltrials.study.runs import Run
from rltrials.study.study import Study
from rltrials.watch.trackers.sync import EvaluationSummary, SyncState

# TensorBoard squeezes a wider table until it is unreadable. Each repeats the task and the episode.
METRICS_PER_TABLE = 4


class _Cursor(Record):
    size: int
    """Of the event file, when it held what was `sent`."""
    sent: SyncState


class TensorBoardRun:
    @staticmethod
    def follow_renamings(study: Study) -> None:
        """Move each run's files to the names that its arm and its task have now."""
        paths = study.paths
        wanted = {
            paths.tensorboard_files(name, owner._replace(seed=key.seed))[0].parent
            for name, owner in study.grid.owners.items()
            if (key := paths.run(name).key) and not name.startswith("trials/")
        }
        stored = set(paths.tracker("tensorboard").glob("*/*/"))
        strays = {folder.name.rpartition("+")[2]: folder for folder in stored - wanted}
        for folder in sorted(wanted - stored):
            if stray := strays.pop(folder.name.rpartition("+")[2], None):
                folder.parent.mkdir(exist_ok=True)
                stray.rename(folder)

    def __init__(self, study: Study, run: Run) -> None:
        self._events, self._cursor = study.paths.tensorboard_files(run.name, run.key)
        self._size, self.sent = 0, SyncState()
        self._unwritten = io.BytesIO()
        if self._cursor.exists() and self._events.exists():
            stored = _Cursor.read(self._cursor)
            if stored.size <= self._events.stat().st_size:
                self._size, self.sent = stored.size, stored.sent
        if not self._size:
            self._add(file_version="brain.Event:2")

    def log_row(self, step: int, values: Mapping[str, float], screen: Path | None) -> None:
        summary = Summary()
        for tag, value in values.items():
            summary.value.add(tag=tag, simple_value=value)
        if screen:
            png = screen.read_bytes()
            width, height = Image.open(io.BytesIO(png)).size
            image = {"width": width, "height": height, "encoded_image_string": png}
            summary.value.add(tag="train/screen", image=image)
        self._add(step=step, summary=summary)

    def log_snapshot(self, step: int, folder: Path) -> None:
        """TensorBoard holds no files."""

    def log_evaluation(self, summary: EvaluationSummary) -> None:
        for step, scores in summary.scores.items():
            self.log_row(step, scores, None)
        rule = ["---"] * len(summary.columns)
        header, *episodes = ([*map(_cell, row)] for row in (summary.columns, *summary.episodes))
        tables = [
            "\n".join(
                " | ".join(row[:2] + row[first : first + METRICS_PER_TABLE])
                for row in (header, rule, *episodes)
            )
            for first in range(2, len(header), METRICS_PER_TABLE)
        ]
        text = text_pb(f"{summary.section}/episodes", "\n\n".join(tables))
        self._add(step=max(summary.scores), summary=text)

    def flush(self) -> None:
        if not self._unwritten.tell():
            return
        self._events.parent.mkdir(parents=True, exist_ok=True)
        with self._events.open("ab") as file:
            file.truncate(self._size)  # What a killed writer added past its cursor is sent again.
            size = self._size + file.write(self._unwritten.getvalue())
        _Cursor(size=size, sent=self.sent).write(self._cursor)
        self._size, self._unwritten = size, io.BytesIO()

    def close(self) -> None:
        self.flush()

    def _add(self, **fields: Any) -> None:
        event = Event(wall_time=time.time(), **fields)
        RecordWriter(self._unwritten).write(event.SerializeToString())


def _cell(value: object) -> str:
    """Text that stays text in TensorBoard's Markdown."""
    if isinstance(value, str):
        return re.sub(r"[^A-Za-z0-9 ]", lambda match: f"&#{ord(match[0])};", value)
    return "n/a" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
