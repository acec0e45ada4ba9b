"""Stable-Baselines3's `evaluations.npz`: `timesteps`, and arrays of (evaluations, episodes)."""

import io
import zipfile
import zlib

import numpy as np

from rltrials.errors import UserError
from rltrials.importers.curve import Curve, MissingKey
from rltrials.importers.files import LogFile
from rltrials.importers.source import LogSource


def read(files: list[LogFile], source: LogSource) -> list[Curve]:
    (file,) = files
    path, step = str(file.path), source.columns.get("step", "timesteps")
    raw = io.BytesIO(file.read_bytes())
    try:
        with zipfile.ZipFile(raw) as archive:
            file.check_size(sum(member.file_size for member in archive.infolist()))
        raw.seek(0)
        with np.load(raw, allow_pickle=False) as arrays:
            if source.key not in arrays:
                advice = "The episodes' returns are results." if "results" in arrays else ""
                raise MissingKey(path, source.key, set(arrays) - {step}, advice)
            if step not in arrays:
                raise UserError(
                    f"{path} has no array {step!r}. Name the one that holds the steps "
                    f"({', '.join(arrays)}) with {source.with_columns(step='ARRAY')}."
                )
            file.check_rows(np.size(values := arrays[source.key]))
            steps, values = np.asarray(arrays[step], float), np.asarray(values, float)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError) as error:
        raise UserError(
            f"{path} cannot be read as arrays of numbers ({error}). Copy or save it again."
        ) from None
    if steps.ndim != 1 or values.shape[:1] != steps.shape or not values.size:
        raise UserError(
            f"{path}: {source.key} has the shape {values.shape}, and {step} {steps.shape}. "
            "Save a row of scores for each step."
        )
    return [Curve.of({}, steps.repeat(values.size // len(steps)), values.ravel(), path)]
