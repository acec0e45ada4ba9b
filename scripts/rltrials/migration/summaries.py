"""The step for a study's summaries, which both releases made by decision rules since corrected.

It brings `protocol-HASH.json` up to date, so that they can be verified, and keeps their verdicts.
The tables, the statistics and the report stay until the study is summarised again.
"""

import base64
import csv
import hashlib
import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from os.path import lexists
from pathlib import Path
from typing import Any

from rltrials.errors import UserError
from rltrials.migration.runs import OldRecord, sealed
from rltrials.storage.attempts import RESULT_JOBS, read_attempts
from rltrials.storage.files import text_sha256, write_text
from rltrials.storage.paths import RunPaths, StudyPaths, SummaryPaths, glob
from rltrials.storage.plans import file_hashes
from rltrials.storage.records import hashed, json_text
from rltrials.storage.superseded import Superseded

Json = dict[str, Any]

_ESTIMATES = ("n", "scores", "iqm", "mean", "median", "step")
"""Of an arm without failed or copied runs, no correction has changed these."""
_FIRST_LIMIT = (
    "rltrials 0.1.0 made these summaries, so their report and their tuning were not checked."
)
_WRONG_STEP = "an earlier release may have read the logs of {} at the wrong step"


def old_protocols(paths: StudyPaths) -> Iterator[tuple[Path, Json]]:
    """Each with its content. Those that `OldRecord` refuses are damaged, or of a later format."""
    for file in (*paths.summaries().protocols(), *paths.summaries(exploratory=True).protocols()):
        with suppress(UserError):
            yield file, OldRecord.read(file).model_dump(exclude={"sha256"})


def migrate_summaries(paths: StudyPaths) -> None:
    for file, inputs in old_protocols(paths):
        files = SummaryPaths(file.parent)
        stats = _readable(files.stats)
        try:
            if inputs["format"] == 1:
                inputs |= _first_inputs(inputs["protocol"], inputs["runs"], stats, paths, files)
            else:
                inputs |= _second_inputs(inputs, paths)
            superseded = _superseded(stats, inputs["protocol"]) if stats else None
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            raise UserError(
                f"{file} or {files.stats} is damaged ({type(error).__name__}: {error}). Restore "
                "both, or delete them."
            ) from None
        if superseded:
            superseded.write(files.superseded)
            inputs["superseded"] = superseded.model_dump()
            inputs["files"] |= file_hashes(paths, [files.stats])
        write_text(file, json_text(hashed(inputs | {"format": 3})))


def _readable(file: Path) -> Json:
    """Nothing, for a file that is absent or damaged."""
    with suppress(UserError, OSError):
        return OldRecord.read(file).model_dump()
    return {}


def _superseded(stats: Json, protocol: Json) -> Superseded:
    return Superseded(
        protocol=protocol,
        comparisons=stats["comparisons"],
        arms={name: {key: arm[key] for key in _ESTIMATES} for name, arm in stats["arms"].items()},
        stats_sha256=stats["sha256"],
    )


def _second_inputs(inputs: Json, paths: StudyPaths) -> Json:
    """A file of format 1 is about to get its hash. Only one that matches now will match then."""
    files = dict(inputs["files"])
    for name, digest in files.items():
        file = paths.folder / name
        is_result = file.name.startswith(("evaluation-", "trial.")) and file.is_file()
        if is_result and text_sha256(file) == digest:
            text = sealed(paths.run(paths.relative(file.parent)), file)
            files[name] = hashlib.sha256(text.encode()).hexdigest() if text else digest
    doubts = {arm: _WRONG_STEP.format(arm) for arm in inputs["design"]["sources"]}
    return {"rule": 2, "files": files, "doubts": doubts}


def _first_inputs(
    protocol: Json, names: list[str], stats: Json, paths: StudyPaths, files: SummaryPaths
) -> Json:
    """Format 1 has only the protocol and the runs. The rest is put together from the folder."""
    seeds: dict[str, dict[str, int | None]] = {}
    for name in names:
        _, arm, leaf = name.split("/")
        seed = leaf.partition("-")[0]
        seeds.setdefault(arm, {})[name] = None if seed == "constant" else int(seed)
    metrics = stats.get("metrics") or {protocol["metric"]: {"label": protocol["metric"]}}
    rows = _rows(files.scores)
    known = stats.get("tasks", ())
    tasks = [
        task for task in dict.fromkeys([*(it["task"] for it in rows), *known]) if task in known
    ]
    attempts = (
        paths.run(attempt.run).attempt(attempt.job, attempt.attempt)
        for attempt in read_attempts(paths)
        if attempt.job in RESULT_JOBS
    )
    registered = stats.get("registered")
    return {
        "version": "0.1.0",
        "rule": 1,
        "limits": [_FIRST_LIMIT],
        "chosen": protocol,
        "files": file_hashes(paths, attempts),
        "registration": registered,
        "evaluation_key": _evaluation_key(list(map(paths.run, names)), protocol, rows),
        "design": {
            "metric": protocol["metric"],
            "metrics": metrics,
            "analysis": protocol["analysis"],
            "hypotheses": list(protocol["hypotheses"].values()),
            "arms": list(protocol["arms"]),
            "baselines": list(protocol["baselines"]),
            "seeds": {
                arm: [s for s in own.values() if s is not None] for arm, own in seeds.items()
            },
            "registration": stats.get("registration", "exploratory"),
        },
        "arms": [
            {
                "name": arm,
                "snapshots": _readable(paths.run(next(iter(own))).trained).get("snapshots", [0]),
                "tasks": tasks,  # In the order of the tables. stats.json has them sorted.
                "metrics": metrics,
                "runs": own,
            }
            for arm, own in seeds.items()
        ],
    }


def _rows(scores: Path) -> list[dict[str, str]]:
    with suppress(OSError, ValueError):
        return [row for row in csv.DictReader(scores.read_text().splitlines()) if row.get("task")]
    return []


def _evaluation_key(runs: list[RunPaths], protocol: Json, rows: list[dict[str, str]]) -> str:
    """Only the plan's code could compute it. Of a run's several, take the one in scores.csv."""
    listed = {(name, cell) for row in rows for name, cell in row.items()}
    agreeing: dict[str, int] = {}
    for file in (file for run in runs for file in sorted(glob(run.evaluation("*")))):
        if (record := _readable(file)).get("settings") == protocol["evaluation"]:
            key = file.stem.removeprefix("evaluation-")
            scores = (pair for entry in record["evaluations"] for pair in entry["scores"].items())
            found = sum((name, str(score)) in listed for name, score in scores)
            agreeing[key] = agreeing.get(key, 0) + found
    return max(agreeing, key=agreeing.__getitem__, default="")


def unlisted_summaries(
    paths: SummaryPaths, listed: Collection[Path], wanted: list[Path]
) -> list[Path]:
    """Ours, in a folder that was left without a manifest: those wanted and those in the report."""
    records = [path for path in paths.protocols() if path not in listed]
    if paths.stats not in listed and _holds_statistics(paths.stats):
        records.append(paths.stats)
    if not records:
        return []
    ours = [*wanted, *records]
    with suppress(FileNotFoundError):
        page = paths.report.read_bytes()
        clips, figures = glob(paths.clip("*")), glob(paths.figure("*", "svg"))
        shown = [clip for clip in clips if _shows(page, clip)]
        shown += paths.figure_files(svg.stem for svg in figures if _shows(page, svg))
        ours += [paths.report, *shown] if shown else []
    return list(filter(lexists, ours))


def _shows(page: bytes, image: Path) -> bool:
    return image.is_file() and b';base64,%s"' % base64.b64encode(image.read_bytes()) in page


def _holds_statistics(path: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return {"format", "registration", "comparisons"} <= set(json.loads(path.read_bytes()))
    return False
