"""Pretrained models as inputs."""

import hashlib
import shutil

import huggingface_hub
import pytest

from rltrials.api.component import Site
from rltrials.api.pretrained_model import PretrainedModel
from rltrials.errors import UserError


@pytest.fixture
def folder(model_folder, tmp_path):
    return shutil.copytree(model_folder(), tmp_path / "model")


def test_a_folders_contents_decide_its_key(folder):
    recipe = PretrainedModel(source=str(folder))
    key, weights = recipe.key, folder / "model.safetensors"
    (folder / "README.md").write_text("A note.")
    weights.touch()
    assert recipe.key == key
    weights.write_bytes(weights.read_bytes()[:-4] + b"abcd")
    assert recipe.key != key


def test_a_folder_is_copied_and_its_weights_are_recorded(folder, tmp_path):
    recipe, site = PretrainedModel(source=str(folder)), Site(tmp_path / "inputs")
    record = recipe.build(site)
    weights = (recipe.fetched(site) / "model.safetensors").read_bytes()
    assert record == {"model": str(folder), "weights_sha256": hashlib.sha256(weights).hexdigest()}


def test_a_hub_models_commit_is_recorded(folder, tmp_path, monkeypatch):
    snapshot = folder.rename(tmp_path / "0123abc")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: str(snapshot))
    recipe, site = PretrainedModel(source="some/model"), Site(tmp_path / "inputs")
    assert recipe.build(site)["revision"] == recipe.commit(site) == "0123abc"


def test_a_refusal_by_the_hub_is_reported_with_its_cause(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise huggingface_hub.errors.LocalEntryNotFoundError("No connection") from OSError("403")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(UserError, match="Could not fetch the model some/model: 403"):
        PretrainedModel(source="some/model").build(Site(tmp_path))


def test_a_wrong_folder_is_refused_before_any_job(folder, tmp_path):
    site = Site(tmp_path)
    with pytest.raises(UserError, match="does not exist"):
        PretrainedModel(source="./no/such/model").check(site)
    with pytest.raises(UserError, match="Remove its revision"):
        PretrainedModel(source=str(folder), revision="main").check(site)
    (folder / "model.safetensors").unlink()
    with pytest.raises(UserError, match=r"has no \*\.safetensors"):
        PretrainedModel(source=str(folder)).check(site)
