"""The answers of a study's evaluations, as a table. Reading them runs none of its code."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from rltrials.errors import UserError
from rltrials.storage.answers import Json, read_answers
from rltrials.storage.files import file_sha256
from rltrials.storage.paths import RunKey, RunPaths
from rltrials.storage.records import saved_so_far
from rltrials.storage.runs import EvaluationRecord, TaskResult

TYPES = {
    **{"arm": "object", "seed": "Int64", "step": "int64", "task": "object", "episode": "int64"},
    **{"sample": "int64", "turn": "int64", "system": "object", "prompt": "object"},
    **{"answer": "object", "tokens": "Int64", "truncated": "boolean"},
}
"""The columns before the scores and the data's own."""
DATA = "data."


def run_answers(
    key: RunKey, paths: RunPaths, evaluation: str, step: int | None = None
) -> pd.DataFrame:
    """Of one snapshot, or of all that have been scored."""
    record = saved_so_far(paths.evaluation(evaluation), EvaluationRecord)
    if record is None:
        return joined([])
    rows: list[Json] = []
    for at in dict.fromkeys(it.step for it in record.evaluations if step in (None, it.step)):
        file = paths.answers(evaluation, at)
        if sha := record.answers.get(file.relative_to(paths.folder).as_posix()):
            own: Iterable[Json] = read_answers(_unedited(file, sha))
        else:
            own = (row for it in record.evaluations if it.step == at for row in _from_details(it))
        rows += (_flat(row, key, at) for row in own)
    frame = pd.DataFrame(rows, columns=None if rows else list(TYPES))
    return frame.astype(TYPES | dict.fromkeys(score_columns(frame), "float64"))


def joined(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    empty = pd.DataFrame(columns=list(TYPES)).astype(TYPES)
    whole = pd.concat([it for it in frames if len(it)] or [empty], ignore_index=True)
    return whole[sorted(whole, key=lambda name: name.startswith(DATA))]


def score_columns(answers: pd.DataFrame) -> list[str]:
    return [name for name in answers if name not in TYPES and not name.startswith(DATA)]


def _unedited(file: Path, sha: str) -> Path:
    if not file.exists() or file_sha256(file) != sha:
        raise UserError(
            f"{file} is missing, or is not the table that was written. Restore it, or delete the "
            "evaluation file beside its folder and run the study again."
        )
    return file


def _flat(row: Json, key: RunKey, step: int) -> Json:
    own = {"arm": key.arm, "seed": key.seed, "step": step, "task": key.task or row["task"]}
    scores = {
        f"reward.{name}" if name in TYPES or name.startswith(DATA) else name: score
        for name, score in row["scores"].items()
        if name != "length"  # It counts turns, and would pass for the answer's.
    }
    data = {DATA + name: value for name, value in row.get("data", {}).items()}
    return {name: row.get(name) for name in TYPES} | own | scores | data


def _from_details(entry: TaskResult) -> Iterator[Json]:
    """Earlier releases kept a data set's answers here, without their prompts and lengths."""
    for episode in entry.episodes:
        details = episode.details if isinstance(episode.details, dict) else {}
        if not isinstance(details.get("answer"), str):
            continue
        place = {"task": entry.task, "episode": episode.seed, "turn": 0}
        yield place | {"sample": 0, "answer": details["answer"], "scores": episode.metrics}
        for sample, own in enumerate(details.get("samples", []), start=1):
            scores = {name: own[name] for name in episode.metrics if name in own}
            text = own["answer"] if isinstance(own.get("answer"), str) else None
            yield place | {"sample": sample, "answer": text, "scores": scores}


def grouped(values: "pd.Series[Any]", most: int) -> "pd.Series[Any]":
    """Labels for at most so many groups, as ordered categories. Missing values stay so.

    Too many numbers are cut at their quartiles, and of too many texts the rarest are pooled.
    """
    known = values.dropna()
    texts = known.map(lambda it: f"{it:.12g}" if isinstance(it, float) else str(it))
    numbers, counts = pd.to_numeric(texts, errors="coerce"), texts.value_counts()
    if numbers.isna().any():
        kept = sorted(sorted(counts.index), key=lambda it: -counts[it])
        kept = sorted(kept[: most - 1] if len(kept) > most else kept)
        rest = [f"({len(counts) - len(kept):,} others)"] * (len(kept) < len(counts))
        texts, order = texts.where(texts.isin(kept), "".join(rest)), [*kept, *rest]
    else:
        if len(counts) > most:
            quarter = (numbers.rank() - 1) * 4 // len(numbers)
            texts = quarter.map({place: _range(own) for place, own in numbers.groupby(quarter)})
        order = list(dict.fromkeys(texts[numbers.sort_values(kind="stable").index]))
    return texts.astype(pd.CategoricalDtype(order, ordered=True)).reindex(values.index)


def _range(numbers: "pd.Series[Any]") -> str:
    return " to ".join(dict.fromkeys(f"{end:.6g}" for end in (numbers.min(), numbers.max())))
