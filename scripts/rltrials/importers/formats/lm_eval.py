"""What lm-evaluation-harness writes with `--log_samples`: `MODEL/samples_TASK_TIME.jsonl`."""

import re
from dataclasses import replace
from typing import Any

from rltrials.importers.curve import Curve
from rltrials.importers.files import LogFile, readable
from rltrials.importers.formats import json_records
from rltrials.importers.source import LogSource

_NAME = re.compile(r"samples_(.+)_\d{4}-\d\d-\d\dT[\d.-]+\.jsonl", re.IGNORECASE)
_TEXTS = {"doc", "target", "arguments", "resps", "filtered_resps", "prompt_hash", "target_hash"}


def accepts(file: LogFile) -> bool:
    return bool(_NAME.fullmatch(file.name))


def read(files: list[LogFile], source: LogSource) -> list[Curve]:
    """The folder names the arm, and the file the task, unless the path's pattern does."""
    (file,) = files
    if source.columns:
        return json_records.read(files, source)
    task = _NAME.sub(r"\1", file.path.name)
    names = {"arm": readable(file.path.absolute().parent.name), "task": readable(task)}
    names |= file.names
    needed = {key.partition(".")[0] for key in (source.key, *source.where)}
    rows = [(where, _row(row, needed)) for where, row in json_records.values_of(file)]
    source = source.model_copy(update={"columns": {"question": "doc_id"}})
    curves = json_records.read_values(replace(file, names=names), rows, source)
    return [replace(curve, names={**curve.names, **names}) for curve in curves]


def _row(sample: Any, needed: set[str]) -> Any:
    """Another version of a data set has other questions under the same numbers."""
    if not (isinstance(sample, dict) and "doc_id" in sample):
        return sample
    row = {key: value for key, value in sample.items() if key in needed or key not in _TEXTS}
    for name in row.pop("metrics", None) or ():
        if isinstance(row.get(name), bool):
            row[name] = int(row[name])
    return row | {"doc_id": f"{row['doc_id']} {row.pop('doc_hash', '')!s:.8}".strip()}
