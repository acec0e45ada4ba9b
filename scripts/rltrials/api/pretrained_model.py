"""Pretrained models as inputs: fetched once, so that every later job loads them offline."""

import functools
import re
import shutil
from pathlib import Path
from typing import ClassVar

from rltrials.api.component import Recipe, Site
from rltrials.api.settings.base import digest
from rltrials.errors import UserError
from rltrials.storage.files import file_sha256
from rltrials.storage.records import Record

# Weights, configuration and tokenizer. Pickled weights and custom code can run anything.
PATTERNS = ("*.safetensors", "*.json", "*.jinja", "*.model", "*.txt")
ORIGIN = "rltrials-origin.json"
ADAPTER_CONFIG = "adapter_config.json"


class Origin(Record):
    model: str
    weights_sha256: str
    revision: str | None = None


class PretrainedModel(Recipe):
    """A model's weights and tokenizer, fetched once so that later jobs load them offline."""

    name: ClassVar[str] = "model"
    _config: ClassVar[str] = "config.json"

    source: str
    """A name on the Hugging Face hub, or a folder that `save_pretrained` wrote."""
    revision: str | None = None
    """A branch, tag or commit on the hub."""

    @property
    def local(self) -> Path | None:
        """The folder that `source` means, or None if it is a name on the hub."""
        path = Path(self.source).expanduser()
        written_as_path = path.is_absolute() or self.source.startswith(".")
        return path if written_as_path or path.is_dir() else None

    def sources(self) -> dict[str, str]:
        return {} if self.local is None else {"files": _hash_files(self._files(self.local))}

    def check(self, site: Site) -> None:
        if self.local is None:
            if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", self.source):
                raise UserError(
                    "The model is neither a folder nor a name on the Hugging Face hub. Give the "
                    "name, such as Qwen/Qwen3-0.6B, and not the address of a page or a server."
                )
            return
        self._files(self.local)
        if self.revision is not None:
            raise UserError(f"The model {self.source} is a folder. Remove its revision.")

    def build(self, site: Site) -> dict[str, str]:
        self.check(site)
        origin = self.local or self._download()
        folder = site.folder(self)
        folder.mkdir(parents=True, exist_ok=True)
        for file in self._files(origin):
            shutil.copyfile(file, folder / file.name)
        record = {
            "model": self.source,
            "weights_sha256": _hash_files(sorted(folder.glob("*.safetensors"))),
        }
        if self.local is None:
            record["revision"] = origin.name  # The hub's cache names a snapshot by its commit.
        Origin.model_validate(record).write(folder / ORIGIN)
        return record

    def commit(self, site: Site) -> str | None:
        """The hub commit that was fetched; None for a folder."""
        return Origin.read(self.fetched(site) / ORIGIN).revision

    def fetched(self, site: Site) -> Path:
        """The folder to load from."""
        folder = site.folder(self)
        if not (folder / ORIGIN).is_file():
            raise UserError(
                f"The model {self.source} is missing from {folder}. "
                "Delete what is left of that input and run the workflow again."
            )
        return folder

    def _download(self) -> Path:
        from huggingface_hub import errors, snapshot_download, utils

        utils.disable_progress_bars()
        try:
            return Path(
                snapshot_download(
                    self.source,
                    revision=self.revision,
                    allow_patterns=list(PATTERNS),
                    ignore_patterns=["*/*"],
                )
            )
        except (OSError, errors.HfHubHTTPError, errors.HFValidationError) as error:
            # The client words a refusal as a lost connection; the real status is the cause.
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise UserError(
                f"Could not fetch the model {self.source}: {cause}\n"
                "Check its name and revision, set HF_TOKEN if it is gated, "
                "or give the path of a folder that holds it."
            ) from None

    def _files(self, folder: Path) -> list[Path]:
        if not folder.is_dir():
            raise UserError(f"The model folder {folder} does not exist. Correct the path.")
        for needed in (self._config, "*.safetensors"):
            if not any(folder.glob(needed)):
                advice = "Use one that was saved with `save_pretrained`."
                if needed == "config.json" and (folder / ADAPTER_CONFIG).exists():
                    advice = "It is an adapter. Give it as `adapter`, and its base as `model`."
                raise UserError(f"The {self.name} {self.source} has no {needed}. {advice}")
        found = {file for pattern in PATTERNS for file in folder.glob(pattern)}
        return sorted(found - {folder / ORIGIN})


class PretrainedAdapter(PretrainedModel):
    """An adapter that peft saved."""

    name: ClassVar[str] = "adapter"
    _config: ClassVar[str] = ADAPTER_CONFIG


def _hash_files(files: list[Path]) -> str:
    """The SHA-256 of a single file, as the hub shows it, or else of all names and contents."""
    hashes = {
        file.name: _hash_file(file.resolve(), file.stat().st_size, file.stat().st_ctime_ns)
        for file in files
    }
    return hashes[files[0].name] if len(files) == 1 else digest(hashes, length=64)


@functools.cache
def _hash_file(file: Path, size: int, changed: int) -> str:
    """Every run of a plan asks for this; `size` and `changed` keep the cache fresh."""
    return file_sha256(file)
