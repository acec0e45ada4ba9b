"""NumPy's `.npy` and `.npz`, such as Stable-Baselines3's `evaluations.npz`. No pickle is loaded."""

import io
import zipfile
import zlib

import numpy as np

from rltrials.errors import UserError
from rltrials.importers.curve import Array, Curve, MissingKey
from rltrials.importers.files import LogFile
from rltrials.importers.formats import json_records
from rltrials.importers.formats.arrays import as_numbers
from rltrials.importers.source import LogSource
from rltrials.importers.tables.selection import refuse_table_options


def read(files: list[LogFile], source: LogSource) -> list[Curve]:
    (file,) = files
    loaded = _load(file)
    if not isinstance(loaded, dict):
        return json_records.read_values(file, [(str(file.path), _plain(file, loaded))], source)
    if not source.header and (source.key in loaded or "timesteps" in loaded):
        return _evaluations(file, loaded, source)
    lists = {name: _plain(file, array) for name, array in loaded.items()}
    return json_records.read_values(file, [(str(file.path), lists)], source)


def _load(file: LogFile) -> Array | dict[str, Array]:
    raw = io.BytesIO(file.read_bytes())
    try:
        if zipfile.is_zipfile(raw):
            with zipfile.ZipFile(raw) as archive:
                file.check_size(sum(member.file_size for member in archive.infolist()))
        raw.seek(0)
        loaded = np.load(raw, allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError) as error:
        if "pickle" in str(error):
            raise UserError(
                f"{file.path} holds Python objects, such as a dict or lists of unequal lengths, or "
                "it is no NumPy file. Loading those could run code, so save plain arrays of "
                "numbers with np.savez, or JSON."
            ) from None
        raise UserError(
            f"{file.path} cannot be read as arrays of numbers ({error}). Copy or save it again."
        ) from None


def _plain(file: LogFile, array: Array) -> object:
    """As JSON would hold it. Named fields are the columns of a table."""
    file.check_rows(np.size(array))
    if fields := getattr(getattr(array, "dtype", None), "names", None):
        return {name: _plain(file, array[name]) for name in fields}
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biufU":
        raise UserError(f"{file.path} holds other things than real numbers. Save only the scores.")
    return array.astype(float).tolist() if array.dtype.kind in "bf" else array.tolist()


def _evaluations(file: LogFile, arrays: dict[str, Array], source: LogSource) -> list[Curve]:
    """It holds `timesteps`, and arrays of (evaluations, episodes)."""
    path, step = str(file.path), source.columns.get("step", "timesteps")
    if source.key not in arrays:
        advice = "The episodes' returns are results." if "results" in arrays else ""
        raise MissingKey(path, source.key, set(arrays) - {step}, advice)
    refuse_table_options(file, source)
    if step not in arrays:
        raise UserError(
            f"{path} has no array {step!r}. Name the one that holds the steps "
            f"({', '.join(arrays)}) with {source.with_columns(step='ARRAY')}."
        )
    file.check_rows(np.size(arrays[source.key]))
    steps, values = (as_numbers(arrays[name], f"{path}, {name}") for name in (step, source.key))
    if steps.ndim != 1 or values.shape[:1] != steps.shape or not values.size:
        raise UserError(
            f"{path}: {source.key} has the shape {values.shape}, and {step} {steps.shape}. "
            "Save a row of scores for each step."
        )
    return [Curve.of({}, steps.repeat(values.size // len(steps)), values.ravel(), path)]
