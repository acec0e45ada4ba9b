import json
import sys
import venv

import pytest

from rltrials.api.interpreters import interpreter_of


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my project")
    venv.create(folder / "venv", symlinks=True)
    (site,) = (folder / "venv").glob("lib/*/site-packages")
    origins = {
        "My_Lib": {"url": folder.as_uri(), "dir_info": {"editable": True}},
        "pinned": {"url": "https://example.org/pinned", "vcs_info": {"commit_id": "abc"}},
    }
    for name, origin in origins.items():
        (info := site / f"{name}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (info / "direct_url.json").write_text(json.dumps(origin))
    programs = {
        "console": f'#!/bin/sh\n\'\'\'exec\' "{folder}/venv/bin/python" "$0" "$@"\n',
        "plain": "#!/usr/bin/env python\n",
        "wrapper": f"#!/bin/sh\ntouch '{folder}/ran'\n",
        "conda": f"#!/bin/sh\necho noise; shift 4; exec '{folder}/venv/bin/python' \"$@\"\n",
    }
    for name, text in programs.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return folder


@pytest.mark.parametrize(
    "line",
    [
        "{plan}/venv/bin/python -u {plan}/train.py {seed}",
        "env A=1 B={seed} {plan}/venv/bin/python -m train",
        "{plan}/console --seed {seed}",
        "{plan}/conda run -n mine python {plan}/train.py",
    ],
)
def test_a_scripts_own_interpreter_is_found(project, line):
    found = interpreter_of(line.split(), project)
    assert found.prefix == str(project / "venv")
    assert found.versions().items() >= {("my-lib", "1.0"), ("pinned", "1.0@abc")}
    assert "numpy" not in found.versions()
    assert found.editable()["my-lib"] == project


@pytest.mark.parametrize("line", ["python {plan}/train.py", "{plan}/plain"])
def test_plain_python_is_ours(project, line):
    assert interpreter_of(line.split(), project).prefix == sys.prefix


@pytest.mark.parametrize("line", ["{plan}/wrapper", "sh {plan}/wrapper", "{plan}/gone/python x.py"])
def test_any_other_program_is_unknown_and_is_not_run(project, line):
    assert interpreter_of(line.split(), project) is None
    assert not (project / "ran").exists()
