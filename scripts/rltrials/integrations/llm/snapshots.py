"""What a snapshot of a language model holds: a whole model, or an adapter and perhaps its base."""

import os
import shutil
from pathlib import Path

from rltrials.api.component import Site
from rltrials.api.pretrained_model import ADAPTER_CONFIG
from rltrials.integrations.llm.settings import ModelSettings

BASE = "base"
"""In a snapshot, the folder of the model that its adapter is for, if the study trained that too."""


def parts(settings: ModelSettings, site: Site, saved: Path | None) -> tuple[Path, Path | None]:
    """The folders of the whole model and of any adapter, for what was saved or else for `model`."""
    if saved and not (saved / ADAPTER_CONFIG).exists():
        return saved, None
    if saved and (saved / BASE / "config.json").exists():
        return saved / BASE, saved
    return settings.pretrained.fetched(site), saved


def keep_base(settings: ModelSettings, site: Site, start: Path | None, snapshot: Path) -> None:
    """So that the snapshot of an adapter is whole without the run that it started from."""
    model, _ = parts(settings, site, start)
    if model != settings.pretrained.fetched(site):
        try:
            shutil.copytree(model, snapshot / BASE, copy_function=os.link)
        except shutil.Error:  # The file system has no hard links.
            shutil.copytree(model, snapshot / BASE, dirs_exist_ok=True)
