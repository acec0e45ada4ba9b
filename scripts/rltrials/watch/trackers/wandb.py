"""One Weights & Biases run for each run. Each workflow adds a part to it, under `wandb/`."""

import os
import shutil
import uuid
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

# Before the import, which may read it: offline must mean that nothing leaves the machine.
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")

import wandb

from rltrials.api.settings.base import digest
from rltrials.report.redaction import redact
from rltrials.storage.records import Record
from rltrials.study.runs import Run
from rltrials.study.study import Study
from rltrials.watch.trackers.sync import EvaluationSummary, SyncState

# This process only relays: its machine, output, code and checkout say nothing about a run.
SETTINGS: dict[str, Any] = {
    "console": "off",
    "silent": True,
    "disable_code": True,
    "disable_git": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


class _Cursor(Record):
    id: str
    parts: list[str]
    """The folders of the sessions that were closed."""
    sent: SyncState


class WandbRun:
    def __init__(self, study: Study, run: Run) -> None:
        assert study.plan.tracking.wandb
        self._study, self._run, self._settings = study, run, study.plan.tracking.wandb
        self._folder = study.paths.tracker("wandb").absolute()
        # Tables wait there for their upload, which offline may be weeks away.
        os.environ.setdefault("WANDB_DATA_DIR", str(self._folder))
        mode = self._settings.mode
        self._mode: Any = wandb.setup().settings.mode if mode == "auto" else mode
        # A new destination has had nothing.
        destination = digest([self._mode, self._settings.entity, self._settings.project])
        self._cursor = study.paths.wandb_cursor(run.paths, destination)
        if not self._cursor.exists():
            _Cursor(id=uuid.uuid4().hex[:16], parts=[], sent=SyncState()).write(self._cursor)
        stored = _Cursor.read(self._cursor)
        self._id, self._parts, self.sent = stored.id, stored.parts, stored.sent

    def log_row(self, step: int, values: Mapping[str, float], screen: Path | None) -> None:
        session = self._session
        image = {"train/screen": wandb.Image(str(screen))} if screen else {}
        # After a kill its server may be past the cursor. W&B ignores a step that it has had.
        session.log({**values, **image}, step=step, commit=True)

    def log_snapshot(self, step: int, folder: Path) -> None:
        artifact = wandb.Artifact(f"policy-{self._id}", "model", metadata={"step": step})
        artifact.add_dir(str(folder.absolute()), skip_cache=True, policy="immutable")
        self._session.log_artifact(artifact, aliases=["latest", f"step-{step}"])

    def log_evaluation(self, summary: EvaluationSummary) -> None:
        # W&B's own step cannot go back, so scores follow the curve, on an axis of their own.
        session, axis = self._session, f"{summary.section}/step"
        session.define_metric(f"{summary.section}/*", step_metric=axis)
        rows: list[dict[str, Any]] = [{axis: s, **row} for s, row in summary.scores.items()]
        table = wandb.Table(list(summary.columns), [list(row) for row in summary.episodes])
        rows[-1][f"{summary.section}/episodes"] = table
        sent, end = self.sent, max(self.sent.step, self._run.arm.steps)
        last = sent.evaluation_step or end + len(sent.evaluations) * len(rows)
        for step, row in enumerate(rows, last + 1):
            session.log(row, step=step, commit=True)
        sent.evaluation_step = last + len(rows)

    def flush(self) -> None:
        """W&B writes and uploads in its own time. Only `close` makes sure of it."""

    def close(self) -> None:
        if "_session" in vars(self):
            part = Path(self._session.dir).parent.name
            self._session.finish()
            _Cursor(id=self._id, parts=[*self._parts, part], sent=self.sent).write(self._cursor)

    @cached_property
    def _session(self) -> Any:
        """Begun at the first write, so that a run with none gains no empty part."""
        for part in self._folder.glob(f"*run-*-{self._id}*"):
            if part.name not in self._parts:  # Never closed, so all of it is sent again.
                shutil.rmtree(part)
        study, arm, seed = self._study.plan.study, self._run.arm, self._run.seed
        config = {"study": study, "arm": arm.name, "seed": seed, "run": self._run.name}
        config |= {"task": arm.task} if arm.task else {}
        return wandb.init(
            entity=self._settings.entity,
            project=self._settings.project,
            group=study,
            job_type=arm.name[:64],
            name="-".join(str(part) for part in (arm.name, arm.task, seed) if part is not None),
            id=self._id,
            resume="allow",
            config=config | redact(arm.settings()),
            allow_val_change=True,
            mode=self._mode,
            dir=self._folder.parent,
            reinit="create_new",
            settings=wandb.Settings(**SETTINGS),
        )
