"""Holds a job to the frozen code: a run that saw a file change is not kept."""

import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from rltrials.api.interpreters import for_children
from rltrials.api.source_hashes import Source, data_hash
from rltrials.errors import UserError
from rltrials.provenance.frozen_code import Tree, guards, watch_files
from rltrials.provenance.layout import IDLE, OUTPUTS, SIGNALS
from rltrials.provenance.mentions import ignore_rules
from rltrials.provenance.project import Start
from rltrials.provenance.startup.rltrials_guard import VARIABLE, Guard
from rltrials.storage.files import is_settled, stamp, write_text
from rltrials.storage.paths import RunPaths
from rltrials.study.grid import Grid
from rltrials.study.runs import Run
from rltrials.words import listing

SIGNAL_SECONDS = 0.5
Stamps = dict[str, list[int] | None]


def discard_spoilt(run: RunPaths, job: str) -> None:
    """The work of a killed attempt, if a file changed that it had no chance to look at again."""
    record = _stamps_file(run, job)
    if record.exists() and _changed(json.loads(record.read_bytes())):
        _discard(run, job)
    record.unlink(missing_ok=True)


def _stamps_file(run: RunPaths, job: str) -> Path:
    return run.attempts / f".{job}.stamps"


@contextmanager
def held_to(tree: Tree, runs: Sequence[RunPaths], job: str) -> Iterator[None]:
    """Around all that an attempt computes. Stamps show even an edit that was undone."""
    for run in runs:
        discard_spoilt(run, job)
    in_place = {str(file): _stamp(file) for file in map(tree.live.joinpath, tree.record.in_place)}
    if edited := [str(file) for file in tree.changed_in_place()]:
        raise UserError(
            f"{listing(edited)} changed after the workflow started, and could not be frozen. "
            "Restore it, or start the workflow again."
        )
    frozen = {(file := f"{tree.root}/{name}"): _stamp(file) for name in tree.record.files}
    for run in runs:
        write_text(_stamps_file(run, job), json.dumps(in_place))
    try:
        with _passing_signals(tree), _importing_from(tree):
            yield
    finally:
        opened = tree.opened()
        edited = _changed(in_place | {f"{tree.live}/{name}": it for name, it in opened.items()})
        edited = edited or [
            name for name in opened if data_hash(tree.live / name) != tree.record.files[name]
        ]
        tree.opened()  # Hashing has opened them again.
        written = [os.path.relpath(file, tree.plan_folder) for file in _changed(frozen)]
        for run in runs:
            if edited or written:
                _discard(run, job)
            _stamps_file(run, job).unlink(missing_ok=True)
        if edited:
            raise UserError(
                f"{listing(edited)} changed while this job used it, so its work is not kept. Start "
                "the workflow again. If a run wrote it, list it under `ignore_files`."
            )
        if written:
            raise UserError(
                f"A run changed {listing(written)}, which runs may also read, so this job's work "
                "is not kept. If it is an output, delete it from the project, or list it under "
                "`ignore_files`."
            )


@contextmanager
def guarded(tree: Tree, grid: Grid, runs: Sequence[Run], job: str) -> Iterator[None]:
    """The tree has the files of all arms and lacks those of outputs, and neither may go unseen."""
    folders = {str(it) for name in tree.record.files for it in Path(name).parents}
    with tempfile.TemporaryDirectory(prefix="rltrials-") as scratch:
        file, findings = Path(scratch, "rules.json"), Path(scratch, "findings")
        rules = {
            "tree": str(tree.root),
            "live": str(tree.live),
            "study": str(grid.paths.folder.resolve()),
            "plan_folder": tree.code.plan_folder,
            "foreign": sorted(_foreign(tree, grid, runs[0])),
            "folders": sorted({*folders, *tree.code.homes}),
            "outputs": OUTPUTS,
            "idle": IDLE,
            "unwanted": list(ignore_rules(list(grid.plan.ignore_files))),
            "findings": str(findings),
        }
        file.write_text(json.dumps(rules))
        watch_files()
        guards.append(Guard(str(file), only_users_code=True))
        try:
            with for_children({VARIABLE: str(file)}):
                yield
        finally:
            guards.pop()
            if findings.exists():
                for run in runs:
                    _discard(run.paths, job)
                raise UserError(findings.read_text().splitlines()[0])


def _foreign(tree: Tree, grid: Grid, run: Run) -> set[str]:
    """The files that count neither for a run's arm, nor for any that it starts from."""
    arms = [run.arm, grid.arm(run.arm.name, run.arm.task)]
    if search := grid.searches.get(run.arm.name):
        arms.append(search.arms[run.arm.task])
    for arm in arms:
        if arm.source:
            arms.append(arm.source)
    parts = [it for arm in arms for it in (arm.environment, arm.learner) if it]
    keys = {start.key for start in map(Start.of, parts) if start} & tree.code.foreign.keys()
    sources = (it for part in parts for it in part.sources().values() if isinstance(it, Source))
    named = {os.path.relpath(it.file, root) for it in sources for root in (tree.root, tree.live)}
    others = [set(tree.code.foreign[key]) for key in keys]
    return set.intersection(*others) - named if others else set()


def _stamp(file: str | Path) -> list[int] | None:
    with suppress(OSError):
        return stamp(file)
    return None


def _changed(stamps: Stamps) -> list[str]:
    return [file for file, before in stamps.items() if _stamp(file) != before]


def _discard(run: RunPaths, job: str) -> None:
    if job in ("train", "trial"):
        for folder in (run.checkpoints, run.snapshots, run.work):
            shutil.rmtree(folder, ignore_errors=True)
        for file in (run.curve, run.failure, run.continued):
            file.unlink(missing_ok=True)
    elif job == "evaluate":
        for file in run.folder.glob("unfinished-evaluation-*.json"):
            key = file.stem.rpartition("-")[2]
            run.evaluation_failure(key).unlink(missing_ok=True)
            file.unlink()
    if job in ("evaluate", "replay"):
        shutil.rmtree(run.completions("", "").parent, ignore_errors=True)


def _importing_from(tree: Tree) -> AbstractContextManager[None]:
    """PYTHONPATH precedes an editable install. `uv run` would point that at the tree for good."""
    has_environment = any(it.endswith(".venv") for it in tree.record.links)
    return for_children({"UV_NO_SYNC": "1"} if has_environment else {}, tree.import_path)


@contextmanager
def _passing_signals(tree: Tree) -> Iterator[None]:
    """An empty file such as `STOP` reaches a running script, and the script's reach the user."""
    pairs = [(tree.live / home, tree.root / home) for home in tree.code.homes]
    shared: set[Path] = set()
    listed: dict[Path, tuple[list[int] | None, list[str]]] = {}
    ended = threading.Event()

    def signals(folder: Path) -> set[str]:
        """A folder may have thousands of files, so it is listed only when it has changed."""
        now = stamp(folder)
        if listed.get(folder, (None,))[0] != now:
            known = now if is_settled(now) else None
            listed[folder] = known, [*filter(SIGNALS.fullmatch, os.listdir(folder))]  # noqa: PTH208
        names = listed[folder][1]
        return {it for it in names if (folder / it).is_file() and not (folder / it).stat().st_size}

    def exchange() -> None:
        for live, frozen in pairs:
            with suppress(OSError):  # Other jobs do the same.
                for name in signals(live) | signals(frozen):
                    theirs, ours = live / name, frozen / name
                    if ours in shared and not os.path.lexists(ours):  # The script took it away.
                        theirs.unlink()
                    elif not os.path.lexists(ours):
                        ours.symlink_to(theirs)
                    elif not ours.is_symlink() and not theirs.exists():
                        ours.unlink() if ours in shared else theirs.touch()
                    (shared.add if os.path.lexists(ours) else shared.discard)(ours)

    def keep_exchanging() -> None:
        while not ended.wait(SIGNAL_SECONDS):
            exchange()

    exchange()
    (thread := threading.Thread(target=keep_exchanging, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        exchange()
