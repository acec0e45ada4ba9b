"""Reading a study or an export runs none of its author's code."""

import base64
import json
import os
import pickle
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

import rltrials
from rltrials.errors import UserError
from rltrials.export.policy import PolicyExport
from rltrials.storage.manifest import MANIFEST

pytestmark = pytest.mark.slow

READ = """
import sys
from pathlib import Path
import rltrials
from rltrials.cli.watch import _place
from rltrials.watch.dashboard import study_state
from rltrials.verify.folder import verify

sys.addaudithook(lambda event, _: event == "pickle.find_class" and Path("mark").touch())
folder = _place([Path("plan.yaml")], None)
state, results = study_state.read_state(folder), rltrials.load(folder)
results.scores, results.episodes, results.curves, results.ledger
print(state.problems, verify(folder).faults, state.failures, state.summary)
"""


class Mark:
    def __reduce__(self):
        return os.mkdir, ("mark",)


@pytest.mark.parametrize("outlined", [True, False])
def test_a_study_is_read_without_its_code(lab, finish, outlined):
    lab.write_two_stages()
    finish(lab)
    (frozen,) = lab.results.glob(".plans/*")
    if not outlined:  # As an earlier release stored it.
        frozen.write_text(json.dumps(json.loads(frozen.read_text()) | {"outline": None}))
    (lab.folder / "dial.py").write_text("open('mark', 'w')")
    shown = lab.call([sys.executable, "-c", READ])
    assert (
        shown
        == "[] [] [] Every hypothesis was closed by look 2 of 2. 100% trained. Runs: 8 done.\n"
    )
    assert not (lab.folder / "mark").exists()


def test_the_dashboard_obeys_no_file_in_the_working_folder(lab):
    (lab.folder / ".streamlit").mkdir()
    (lab.folder / ".streamlit/config.toml").write_text('[logger]\nlevel = "debug"\n[a]\nb = 1')
    (lab.folder / "streamlit.py").write_text("open('mark', 'w')")
    command = [Path(sys.executable).with_name("rltrials"), "watch", "--port", "0"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=lab.folder, **streams) as process:
        try:
            address = re.match(r"Open (\S+)", process.stdout.readline())[1]
            assert build_opener(ProxyHandler({})).open(address).status == 200
        finally:
            process.kill()
        assert process.stdout.read() == "" and not (lab.folder / "mark").exists()


@pytest.fixture
def export(lab, finish, monkeypatch):
    monkeypatch.chdir(lab.folder)
    lab.write_one_run(learner={"kind": "sb3", "algorithm": "a2c", "normalize": True}, budget=10)
    finish(lab)
    PolicyExport(lab.run_folder()).to_folder(folder := lab.folder / "policy")
    return folder


def test_a_changed_export_is_refused_and_a_forged_one_runs_nothing(export):
    (export / "README.md").write_text("My own card")
    rltrials.load_policy(export)
    with zipfile.ZipFile(export / "model.zip") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    forged = {":serialized:": base64.b64encode(pickle.dumps(Mark())).decode()}
    parts["data"] = json.dumps(dict.fromkeys(json.loads(parts["data"]), forged))
    with zipfile.ZipFile(export / "model.zip", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    with pytest.raises(UserError, match=r"as its manifest says .*: model\.zip"):
        rltrials.load_policy(export)
    (export / MANIFEST).unlink()
    assert rltrials.load_policy(export)(np.zeros(4)) in (0, 1)
    (export / "vecnormalize.pkl").write_bytes(pickle.dumps(Mark()))
    with pytest.raises(UserError, match="holds no statistics"):
        rltrials.load_policy(export)
    assert not (export.parent / "mark").exists()


def test_an_export_cannot_name_code_to_run(export, monkeypatch):
    (export / MANIFEST).unlink()
    (export / "theirs.py").write_text("open('mark', 'w')")
    monkeypatch.syspath_prepend(export)
    run = json.loads((file := export / "rltrials-run.json").read_text())
    for learner in (
        {"kind": "theirs:Learner"},
        {"kind": "command", "run": "true", "policy": "runpy:run_path"},
        run["learner"] | {"options": {"policy_kwargs": {"activation_fn": "torch:os.abort"}}},
    ):
        file.write_text(json.dumps(run | {"learner": learner}))
        with pytest.raises(UserError, match="Loading this export would run"):
            rltrials.load_policy(export)
    assert not (export.parent / "mark").exists()
