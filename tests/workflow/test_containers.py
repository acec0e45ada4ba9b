"""Jobs in a real Apptainer. The image is a folder that borrows this machine's Python."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from rltrials.storage.attempts import read_attempts

pytestmark = pytest.mark.slow


def test_jobs_run_in_the_image_and_reach_results_outside_the_working_folder(lab, needs, tmp_path):
    needs(shutil.which("apptainer") and os.geteuid() == 0, "root and Apptainer")
    image = tmp_path / "image"
    for folder in ("etc", "tmp", "proc", "sys", "dev", ".singularity.d/env"):
        (image / folder).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")
    (image / "gain").write_text("1000")
    python = Path(sys.executable).parent
    (image / ".singularity.d/env/90-environment.sh").write_text(f'export PATH="{python}:$PATH"\n')
    # Without the machine's /tmp, it has only what rltrials binds.
    os.environ.update(
        APPTAINER_BIND=f"/usr,{sys.prefix},{sys.base_prefix}", APPTAINER_NO_MOUNT="tmp"
    )
    os.environ["APPTAINER_USERNS"] = "1"  # As for a user who is not root.
    lab.write_dial({"a": {"mean": 5}}, seeds=[1], results=str(tmp_path / "scratch"))
    dial = lab.folder / "dial.py"
    dial.write_text(dial.read_text().replace("= gain", "= 1000 if Path('/gain').exists() else 1"))
    target = tmp_path / "scratch/tiny/scores.csv"
    assert "needs an image" in lab.run(target, "--sdm", "apptainer", succeeds=False)
    lab.edit(resources={"container": str(image)})
    assert "add `--sdm apptainer`" in lab.run(target, succeeds=False)
    lab.run(target, "--sdm", "apptainer")
    trained, evaluated = read_attempts(lab.grid(results=tmp_path / "scratch").paths)
    assert trained.finished and evaluated.scores["return"] > 1000
