"""What a user's trainer pickled with the release loads, and plays on as it did there."""

import lzma
import pickle
import runpy
import subprocess
import sys
import tarfile
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest

import rltrials
import rltrials_studies.moved
from rltrials.api.settings.base import Settings
from rltrials.migration.pickles import MOVED, old_classes
from rltrials.plan.kinds import build_environment, build_learner
from rltrials_studies.code import seccomp
from rltrials_studies.debugzero.verifier import VERIFIER

SCRIPT = SimpleNamespace(**runpy.run_path(Path(__file__).with_name("released_pickles.py")))
STORED = pickle.loads(lzma.decompress(SCRIPT.ARCHIVE.read_bytes()))


@pytest.fixture(autouse=True)
def users_module(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.RELEASE / "plans")
    with old_classes():
        yield
    for name in ("echo", "hoarder"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("name", SCRIPT.CASES)
def test_a_trainer_plays_on_from_the_middle_of_an_episode(name, needs):
    pickled, played = STORED[name]
    if name.startswith("debugzero"):
        needs(seccomp.program(), "Linux on x86-64 or ARM64")
        VERIFIER.hold()  # For the environment that a trainer makes before it restores.
    trainer = pickle.loads(pickled)
    with trainer["env"]:
        assert SCRIPT.play(trainer, len(played)) == played
    assert trainer["site"] == rltrials.Site(Path("inputs"))
    today = type(trainer["environment"]).model_validate(SCRIPT.CASES[name][0])
    assert trainer["environment"] == today


def test_settings_load_with_their_baselines_and_figures():
    today = [build_environment(block, {}, "environment") for block in SCRIPT.SETTINGS_ONLY]
    today += [build_learner(block, {}, "learner") for block in SCRIPT.LEARNERS]
    loaded = pickle.loads(STORED["settings"])
    for (component, baselines, _), built in zip(loaded, today, strict=True):
        assert component == built and baselines == built.baselines()
    assert loaded[0][2] == today[0].figures()


def test_an_exported_policy_acts_as_it_did():
    pickled, actions = STORED["export"]
    policy = pickle.loads(pickled)
    assert SCRIPT.actions(policy) == actions and set(actions) == {0, 1}
    assert SCRIPT.actions(pickle.loads(pickle.dumps(policy))) == actions


def test_public_names_load():
    names = pickle.loads(STORED["names"])
    assert all(getattr(rltrials, name) is it for name, it in names.items())


def test_every_move_leads_somewhere():
    for old, new in (MOVED | rltrials_studies.moved.MOVED).items():
        assert resolve_name(new if isinstance(new, str) else old)
        if ":" in old:
            assert resolve_name(old)


@pytest.mark.parametrize("study", ["board", "bugs", "functions"])
def test_all_that_a_users_learner_was_handed_loads(study, tmp_path, monkeypatch):
    with tarfile.open(SCRIPT.RELEASE / f"format-2/{study}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    state = max(tmp_path.glob("results/*/runs/own/*/checkpoints/[0-9]*/state"))
    held = pickle.loads(state.read_bytes())
    environment = held["environment"]
    assert held["declared"][:2] == [environment.metrics(), environment.baselines()]
    assert held["declared"][2:4] == [environment.figures(), environment.recipes()]


def test_the_old_paths_are_served_only_within_the_block():
    code = (
        "import importlib.util, sys, rltrials.migration.pickles as pickles\n"
        "finders = list(sys.meta_path)\n"
        "with pickles.old_classes():\n"
        "    from rltrials.environments.text import Prompt\n"
        "assert sys.meta_path == finders\n"
        "assert not importlib.util.find_spec('rltrials.environments')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_setting_that_is_newer_than_the_pickle_takes_its_default():
    class Later(Settings):
        old: int = 1
        new: tuple[str, ...] = ("a",)

    state = Later(old=2).__getstate__()
    del state["__dict__"]["new"]
    loaded = Later.__new__(Later)
    loaded.__setstate__(state)
    assert (loaded.old, loaded.new, loaded.changed()) == (2, ("a",), {"old": 2})
