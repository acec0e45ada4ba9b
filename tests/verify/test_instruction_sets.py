import json
import subprocess
import sys

import pytest

from rltrials.errors import UserError
from rltrials.provenance import machine as instruction_sets
from rltrials.provenance.machine import hold_children, instruction_set
from rltrials.storage.attempts import read_attempts

# An environment that notes what NumPy may use in the job that trains in it.
NOTE = """
import numpy
found = numpy.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
Path("found.json").write_text(json.dumps(found))
"""


@pytest.mark.slow
def test_a_job_is_held_to_avx2_and_the_ledger_says_so(bandit):
    if not instruction_set().startswith(("avx2", "avx512")):
        with pytest.raises(UserError, match="needs Linux and a processor with AVX2"):
            hold_children("avx2")
        return
    with (bandit.folder / "world.py").open("a") as file:
        file.write(NOTE)
    study = bandit.study(instruction_set="avx2")
    assert study.grid.runs.keys() == bandit.grid().runs.keys()
    job = [study.freeze(), "train", bandit.run_paths("a").name, "1", "0"]
    subprocess.run([sys.executable, "-m", "rltrials.jobs", *job], check=True)
    assert [attempt.instruction_set for attempt in read_attempts(study.paths)] == ["avx2"]
    found = json.loads((bandit.folder / "found.json").read_text())
    assert found and not any("512" in name or name == "X86_V4" for name in found)


def test_a_processor_without_avx2_is_refused(monkeypatch):
    monkeypatch.setattr(instruction_sets, "_flags", lambda: ["sse2", "avx"])
    assert instruction_set() == "avx"
    with pytest.raises(UserError, match="instruction_set=native"):
        hold_children("avx2")


@pytest.mark.slow
def test_the_ledger_and_the_report_name_the_instruction_set(original):
    assert {row["instruction_set"] for row in original.ledger()} == {instruction_set()}
    page = (original.results / "report.html").read_text()
    assert f"number of threads and instruction set ({instruction_set()})" in page
