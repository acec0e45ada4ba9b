"""Where a job's Python comes from: the controller's own, a conda environment, or an image."""

import os
import shlex
import sys
from pathlib import Path

from rltrials.api.user_code import beside_plan
from rltrials.errors import DEPLOYMENT, UserError
from rltrials.storage.files import cache_folder
from rltrials.study.study import Study
from rltrials.workflow.bundle import packages_alone
from rltrials.workflow.snakemake_adapter import Snakemake


class Software:
    def __init__(self, study: Study, snakemake: Snakemake) -> None:
        self._study, self._methods = study, snakemake.deployment_methods
        resources = study.plan.resources
        image = resources.container
        self.container = self._located(image) if image and "://" not in image else image
        self._conda = resources.conda and self._located(resources.conda)
        # A module's importer may use images for its own rules alone.
        self._in_image = bool(image) and "apptainer" in self._methods
        self._lacks_image = "apptainer" in self._methods and not (image or snakemake.is_module)
        self.is_own = not self._in_image and "conda" not in self._methods
        self.python = sys.executable if self.is_own else "python"

    def conda(self, name: str) -> str:
        """The environment file of `compute` or `analysis` jobs."""
        return self._conda or f"../envs/{name}.yaml"

    def shell_prefix(self) -> str:
        """Make `python` in a rule one that has this rltrials, activated or not."""
        variable, folder = (
            ("PATH", Path(sys.executable).parent)
            if self.is_own
            else ("PYTHONPATH", packages_alone())
        )
        export = f"export {variable}={shlex.quote(str(folder))}${{{{{variable}:+:${variable}}}}}"
        if not self.is_own:
            export += f" {DEPLOYMENT}={'conda' if 'conda' in self._methods else 'apptainer'}"
        # A safe path keeps a user's `random.py` from standing in for Python's own.
        return f"set -euo pipefail; {export} PYTHONSAFEPATH=1; "

    def ready_image(self, with_gpus: bool) -> None:
        """Jobs in an image must find our files, and the caches of the user's real home."""
        if self._lacks_image:
            raise UserError("`--sdm apptainer` needs an image. Name one as `resources.container`.")
        if not self.container:
            return
        if not self._in_image:
            raise UserError(
                "resources.container names an image, so add `--sdm apptainer`, or remove that key."
            )
        if "://" not in self.container and not Path(self.container).exists():
            raise UserError(f"resources.container is {self.container}, which does not exist.")
        caches, results = cache_folder().parent, self._study.paths.folder.absolute().parent
        for folder in (caches, results):
            folder.mkdir(parents=True, exist_ok=True)
        code = (link.resolve() for link in packages_alone().iterdir() if link.is_symlink())
        project = self._study.grid.naming.project.project.layout.repository
        binds = [os.environ.get("APPTAINER_BIND"), caches, results, project, *code]
        os.environ["APPTAINER_BIND"] = ",".join(map(str, filter(None, binds)))
        os.environ["XDG_CACHE_HOME"] = str(caches)  # Snakemake makes the working folder the home.
        if with_gpus:
            os.environ.setdefault("APPTAINER_NV", "1")

    def _located(self, file: str | Path) -> str:
        return str(beside_plan(Path(file), self._study.grid.plan_folder).absolute())
