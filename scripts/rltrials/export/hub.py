"""Upload an export to the Hugging Face Hub, in one commit."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.utils import httpx

from rltrials.errors import UserError
from rltrials.export.policy import PolicyExport
from rltrials.storage.files import folder_hashes
from rltrials.storage.manifest import MANIFEST, Manifest


def upload(export: PolicyExport, repository: str, public: bool) -> str:
    """Returns a sentence that says where it is, and who can see it."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository, re.ASCII):
        raise UserError(f"--hub {repository}: expected USER/NAME, in letters, digits and _ . -")
    if hub.get_token() is None:
        raise UserError("Uploading needs a token that may write. Set HF_TOKEN or `hf auth login`.")
    api = hub.HfApi()
    with _explained(repository):
        try:
            existing = api.model_info(repository)
        except RepositoryNotFoundError:
            existing = None
        earlier = _own_files(api, existing, export.owner) if existing else set()
    if existing and not existing.private and not public:
        raise UserError(
            f"{repository} exists and is public. Add --public to publish there, or name another."
        )
    with export.staged() as folder:
        files = folder_hashes(folder)
        manifest = Manifest(owner=export.owner, protocol=export.protocol, files=files)
        manifest.write(folder / MANIFEST)
        with _explained(repository):
            if existing is None:
                # Not `exist_ok`: a repository that has appeared since was never checked.
                api.create_repo(repository, private=not public)
            api.create_commit(
                repository,
                [
                    *(hub.CommitOperationAdd(name, folder / name) for name in [*files, MANIFEST]),
                    *(hub.CommitOperationDelete(name) for name in sorted(earlier - files.keys())),
                ],
                commit_message=f"Export {export.owner}",
            )
    done = f"Uploaded to {api.endpoint}/{repository}, which is"
    if public and existing and existing.private:
        return f"{done} still private. Opening it shows its history too, so do that on the Hub."
    return f"{done} {'public' if public else 'private'}."


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    """For calls of the Hub's client, whose errors have no common base."""
    try:
        yield
    except (httpx.HTTPError, OSError, RuntimeError, ValueError) as error:
        # It wraps the failure of a large file's upload.
        first = error.__cause__ or error if isinstance(error, RuntimeError) else error
        cause = getattr(first, "server_message", None) or " ".join(str(first).split())
        raise UserError(
            f"Could not upload to {repository}: {cause}\n"
            "Check the name, the connection, and that your token may write there."
        ) from None


def _own_files(api: hub.HfApi, existing: hub.ModelInfo, owner: str) -> set[str]:
    """What an earlier upload of this run left there. Any other content is refused."""
    present = {file.rfilename for file in existing.siblings or ()} - {".gitattributes"}
    if not present:
        return set()
    manifest = Manifest(files={})
    if MANIFEST in present:
        with tempfile.TemporaryDirectory() as cache:
            file = api.hf_hub_download(existing.id, MANIFEST, cache_dir=cache)
            manifest = Manifest.read(Path(file))
    manifest.require_owner(owner, existing.id, "repository")
    return present & manifest.files.keys()
