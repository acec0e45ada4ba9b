"""The manual's pages on Python, and its notebook in a real kernel."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

GUIDES = Path(__file__).parents[2] / "docs/guides"

pytestmark = pytest.mark.slow


def test_the_notebook_goes_from_arrays_to_a_figure(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / ".jupyter"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(GUIDES / "arrays.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [output.text for output in outputs if output.output_type == "stream"]
    assert "H1 held." in outputs[1].data["text/html"]
    assert sum("image/png" in output.data for output in outputs) == 2
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "analysis/paper/macros.tex").exists()


def test_the_guide_prints_what_it_shows(reader):
    reader.follow("guides/notebooks.md")


def test_every_call_that_stands_for_one_of_rliable_works(blocks):
    ((_, code),) = blocks("guides/rliable.md")
    exec(code, names := {})
    calls = re.findall(r"`(study\.[^`]*)`", (GUIDES / "rliable.md").read_text())
    assert len(calls) == 10 and all(eval(call, names) is not None for call in calls)
