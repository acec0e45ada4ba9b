"""The wheel, in an environment that has nothing else, in a folder outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SMALL = "seeds: [1]\nbudget: 1\nsnapshots: 1\nevaluation: {episodes: 2}\n"


@pytest.mark.skipif(
    not os.environ.get("CI"), reason="It installs torch anew. Set CI=true to run it."
)
@pytest.mark.slow
def test_the_wheel_takes_a_new_user_from_an_empty_folder_to_a_report(new_lab, tmp_path):
    def pip(*arguments):
        subprocess.run([sys.executable, "-m", "pip", *arguments, "--quiet"], check=True)

    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert [Path(name).name for name in names if name.endswith((".gb", ".state"))] == ["lantern.gb"]
    assert "rltrials/bundled/profiles/slurm/config.yaml" in names
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python = tmp_path / "env/bin/python"
    pip("--python", python, "install", "--no-compile", "-c", ROOT / "constraints.txt", wheel)

    lab, rltrials = new_lab("my study"), python.with_name("rltrials")
    lab.plan_file.unlink()
    (lab.folder / "small.yaml").write_text(SMALL)
    lab.call([rltrials, "new", "tiny"])
    lab.call([rltrials, "register", "tiny.yaml", "small.yaml"])
    lab.call([rltrials, "run", "tiny.yaml", "small.yaml"])
    assert lab.json("stats.json")["registration"] == "registered"
    assert "rltrials run tiny.yaml small.yaml" in (lab.results / "report.html").read_text()
    assert "pip install streamlit" in lab.call([rltrials, "watch"], succeeds=False)
