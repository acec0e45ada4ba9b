"""A data set of the Hugging Face Hub, as a file beside the plan.

A plan cannot be checked without its rows, so they are fetched before all else, and not by a job.
`hub-data/OWNER/NAME/REVISION.commit` pins the commit, whose rows lie in a folder beside it.
"""

import datetime
import json
import re
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rltrials.api.settings.base import digest
from rltrials.api.source_hashes import Source
from rltrials.api.user_code import beside_plan
from rltrials.errors import UserError, require_extra
from rltrials.integrations.dataset.settings import Data
from rltrials.storage.files import atomic, write_text

FOLDER = Path("hub-data")


def fetched(data: Data, folder: Path) -> Path:
    """The file of rows, for a plan in `folder`."""
    if not (file := _stored(data, folder)):
        raise UserError(
            f"environment: {data.title} has not been fetched. Run `rltrials prepare` with this "
            "plan, on a machine that reaches the Hub."
        )
    return file


def commit(data: Data, folder: Path) -> Source | None:
    """The one that is pinned."""
    if not (file := beside_plan(_pin(data), folder)).is_file():
        return None
    text = file.read_bytes().decode("utf-8-sig", errors="replace").strip()
    if not re.fullmatch(r"[0-9a-f]{40}", text):
        raise UserError(f"{file} must hold a commit's 40 digits. Restore it, or delete it.")
    pinned = Source(text)
    pinned.file = file
    return pinned


def fetch(data: Data, folder: Path) -> None:
    if _stored(data, folder):
        return
    require_extra("hub-data", f"The data set {data.hub}")
    import datasets
    from huggingface_hub import HfApi

    datasets.disable_progress_bars()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # It would call another host.
    pinned: str | None = commit(data, folder)
    # With a cache, the client would answer a failure with whichever commit it had.
    with tempfile.TemporaryDirectory(prefix=".hub-data-", dir=folder) as cache:
        try:
            pinned = pinned or str(HfApi().dataset_info(str(data.hub), revision=data.revision).sha)
            rows = datasets.load_dataset(
                f"hf://datasets/{data.hub}",
                data.name,
                split=data.split,
                revision=pinned,
                cache_dir=cache,
            )
        except Exception as error:  # noqa: BLE001 (the two clients raise a dozen kinds)
            cause = " ".join(str(error.__cause__ or error).split())
            raise UserError(
                f"Could not fetch {data.title}: {cause:.400}\nCheck its `name`, `split` and "
                "`revision`, set HF_TOKEN if it is gated, or give a file that holds it."
            ) from None
        file = folder / _rows(data, pinned)
        write_text(file.parent / ".gitignore", "*\n")  # Its licence may forbid passing it on.
        with atomic(file) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as lines:
            lines.writelines(f"{json.dumps(row, default=_as_text)}\n" for row in rows)
    write_text(folder / _pin(data), f"{pinned}\n")


def _stored(data: Data, folder: Path) -> Path | None:
    pinned = commit(data, folder)
    return file if pinned and (file := beside_plan(_rows(data, pinned), folder)).is_file() else None


def _pin(data: Data) -> Path:
    return FOLDER / str(data.hub) / f"{quote(data.revision or 'main', safe='')}.commit"


def _rows(data: Data, commit: str) -> Path:
    words = "-".join(re.findall(r"\w+", f"{data.name or ''} {data.split}"))[:80]
    return FOLDER / str(data.hub) / commit / f"{words}-{digest([data.name, data.split], 6)}.jsonl"


def _as_text(value: Any) -> str:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    raise UserError(
        f"The data set holds a value of the type {type(value).__name__}, and only text and numbers "
        "can be read. Save the columns that you need as a file."
    )
