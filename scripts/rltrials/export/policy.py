"""Export one run's final policy, with its card and its evaluation."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rltrials.analysis.evaluations import read_evaluation
from rltrials.errors import UserError
from rltrials.export.load_policy import DESCRIPTION, ExportRecord, spaces_of
from rltrials.report.cards import ModelCards
from rltrials.report.redaction import redact
from rltrials.storage.files import write_text
from rltrials.storage.manifest import MANIFEST, Manifest, require_outside_studies, sync_folder
from rltrials.study.spared import is_placeholder
from rltrials.study.study import Study


class PolicyExport:
    def __init__(self, folder: Path, merged: bool = False, **files: Path) -> None:
        """`folder` is a run's, which must be trained and evaluated."""
        self._study, self._run = study, run = Study.of_run(folder)
        self._merged = merged
        self._site = study.site(keys=files)
        self.owner, self.protocol = f"{study.plan.study}/{run.name}", study.protocol_key
        if failure := study.grid.failure(run):
            raise UserError(f"{run.name} failed, so it has no final policy. {failure.reason}")
        if not run.paths.trained.exists() or is_placeholder(run):
            raise UserError(
                f"{run.name} has not finished training, so it has no final policy. "
                "Run the study to its end first."
            )
        if not study.grid.evaluation_file(run).exists():
            raise UserError(
                f"{run.name} has not been evaluated, so its card would have no results. "
                "Run the study to its end first."
            )

    def to_folder(self, target: Path) -> list[str]:
        """Write it into a folder that is new, empty or its own. Returns warnings."""
        if target.exists() and not target.is_dir():
            raise UserError(f"--out {target} is a file. Name a new folder.")
        require_outside_studies(target)
        earlier = Manifest.of(target)
        if target.exists() and any(target.iterdir()):
            earlier.require_owner(self.owner, f"--out {target}", "folder")
        parent = target.resolve().parent
        parent.mkdir(parents=True, exist_ok=True)
        with self.staged(parent) as scratch:
            if earlier.owner is None:  # Written first, so that an interrupted export can be redone.
                empty = Manifest(owner=self.owner, protocol=self.protocol, files={})
                empty.write(target / MANIFEST)
            return sync_folder(scratch, target, self.owner, self.protocol)

    @contextmanager
    def staged(self, parent: Path | None = None) -> Iterator[Path]:
        """The export in a scratch folder, by default within the run's.

        The system's scratch space may not hold a merged model, so it serves only for a run that
        may not be written to.
        """
        if not parent and os.access(self._run.paths.folder, os.W_OK):
            parent = self._run.paths.folder
        with tempfile.TemporaryDirectory(dir=parent, prefix=".rltrials") as scratch:
            self.write(Path(scratch))
            yield Path(scratch)

    def write(self, folder: Path) -> None:
        """Fill an empty folder."""
        study, run, arm = self._study, self._run, self._run.arm
        snapshot = run.snapshot(arm.steps)
        assert arm.learner is not None and snapshot is not None
        arm.learner.export(arm.environment, self._site, snapshot, folder, self._merged)
        ExportRecord(
            study=study.plan.study,
            arm=arm.name,
            seed=run.seed or 0,
            steps=arm.steps,
            evaluation=study.plan.evaluation.model_dump(mode="json"),
            **redact(arm.settings()),
            spaces=None if arm.text else spaces_of(arm.environment, self._site),
        ).write(folder / DESCRIPTION)
        # Numbers only: an episode's details can hold anything, such as a private task's text.
        evaluation = read_evaluation(study.grid.evaluation_file(run), run)
        details = {"evaluations": {"__all__": {"episodes": {"__all__": {"details"}}}}}
        evaluation.write(folder / "evaluation.json", exclude=details)
        write_text(folder / "README.md", ModelCards(study).card(run, self._merged))
