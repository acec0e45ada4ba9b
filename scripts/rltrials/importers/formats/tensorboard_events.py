"""The scalars in TensorBoard's event files.

TensorBoard's classes decode each event. Its own loader is not used, because it computes checksums
in pure Python, keeps every tag, and does not say where a file was cut off.
"""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from rltrials.errors import UserError, require_extra
from rltrials.importers.curve import Curve, MissingKey
from rltrials.importers.files import LogFile
from rltrials.importers.source import LogSource
from rltrials.importers.steps import SAME, after_restarts, restart_error

_HEADER = struct.Struct("<QI")


def accepts(file: LogFile) -> bool:
    return "tfevents" in file.name and not file.name.endswith(".csv")


def read(files: list[LogFile], source: LogSource) -> list[Curve]:
    """A resumed run starts a new file, which replaces the earlier ones from its first step on."""
    require_extra("tensorboard", "Reading TensorBoard's event files")
    parts: list[Curve] = []
    furthest = 0
    for file in sorted(files, key=lambda file: file.path):  # Their names begin with the time.
        for purge, part in _sessions(file, source.key):
            if purge is not None:
                parts = [each.take(each.steps < purge) for each in parts]
                furthest = 0  # The mark shows that the run meant to go back.
            if part is None:
                continue
            start, furthest = part.steps[0], max(furthest, part.steps[-1])
            if replaced := sum(int((each.steps >= start).sum()) for each in parts):
                file.warnings.append(
                    f"{file.path} starts again at step {start:,}, so it replaces {replaced:,} "
                    "points of earlier files in its folder."
                )
            parts = [*(each.take(each.steps < start) for each in parts), part]
    if not (parts := [part for part in parts if len(part.steps)]):
        tags = {tag for file in files for _, tag, _ in _scalars(file, None) if tag is not None}
        place = files[0].path if len(files) == 1 else files[0].path.parent
        raise MissingKey(str(place), source.key, tags)
    last = parts[-1]
    if not (files[0].resumed or last.steps[-1] >= (1 - SAME) * furthest):
        raise restart_error(last.where[0], furthest, last.steps[0])
    arrays = zip(*((part.steps, part.values, part.where) for part in parts), strict=True)
    all_steps, all_values, where = map(np.concatenate, arrays)
    return [Curve({}, all_steps, all_values, where)]


def _sessions(file: LogFile, tag: str) -> Iterator[tuple[int | None, Curve | None]]:
    """The points between two marks of a restart, each with the `purge_step` of the first."""
    sessions: list[tuple[int | None, list[tuple[int, float]]]] = [(None, [])]
    for step, found, value in _scalars(file, tag):
        if found is None:
            sessions.append((step, []))
        else:
            sessions[-1][1].append((step, value))
    for purge, points in sessions:
        file.check_rows(len(points))
        if not points:
            yield purge, None
            continue
        steps, values = np.array(points).T
        kept = after_restarts(steps, np.full(len(steps), str(file.path), object), file.resumed)
        yield purge, Curve.of({}, steps[kept], values[kept], str(file.path))


def _scalars(file: LogFile, tag: str | None) -> Iterator[tuple[int, str | None, float]]:
    """The step, tag and value of each scalar that has this tag, or of all. A restart has no tag."""
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog

    wanted, decode = (tag or "").encode(), Event.FromString
    start = SessionLog(status=SessionLog.START).SerializeToString()
    for record in _records(file):
        if wanted not in record and start not in record:  # Most events need no decoding.
            continue
        try:
            event = decode(record)
        except DecodeError:
            raise UserError(
                f"{file.path} holds records that are no events. Move it away."
            ) from None
        if event.session_log.status == SessionLog.START:
            yield event.step, None, 0
        for value in event.summary.value:
            if tag is None or value.tag == tag:
                if value.HasField("simple_value"):
                    yield event.step, value.tag, value.simple_value
                elif value.HasField("tensor") and (number := _number(value.tensor)) is not None:
                    yield event.step, value.tag, number


def _number(tensor: Any) -> float | None:
    """TensorFlow 2 writes a scalar as a tensor, as it does text and histograms."""
    from tensorboard.util.tensor_util import make_ndarray

    if any(dimension.size != 1 for dimension in tensor.tensor_shape.dim):
        return None
    array = make_ndarray(tensor)
    return float(array.item()) if array.dtype.kind in "biuf" else None


def _records(file: LogFile) -> Iterator[bytes]:
    """Each is stored as its length, that length's checksum, its bytes, and their checksum."""
    from google_crc32c import value as crc32c

    def checksum(data: bytes) -> int:
        crc = crc32c(data)
        return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF

    lengths: dict[bytes, int] = {}
    position, fault = 0, ""
    with file.open() as stream:
        while header := stream.read(_HEADER.size):
            if header not in lengths:
                if len(header) < _HEADER.size:
                    fault = "cut off"
                    break
                length, stored = _HEADER.unpack(header)
                if stored != checksum(header[:8]):
                    fault = "damaged"
                    break
                file.check_size(length)
                lengths[header] = length
            record, footer = stream.read(lengths[header]), stream.read(4)
            if len(footer) < 4 or int.from_bytes(footer, "little") != checksum(record):
                fault = "cut off" if len(footer) < 4 else "damaged"
                break
            position += len(record) + 16
            yield record
    if fault == "damaged" and position == 0:
        raise UserError(f"{file.path} is not a TensorBoard event file. Move it away.")
    if fault:
        file.warnings.append(
            f"{file.path} is {fault} at byte {position:,}, and was read up to there."
        )
