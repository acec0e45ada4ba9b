import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import rltrials

ROOT = Path(__file__).parents[2]


def test_the_stub_and_the_code_list_the_same_names():
    stub = ast.parse(Path(rltrials.__file__).with_suffix(".pyi").read_text())
    stubbed = {n.names[0].asname: n.module for n in stub.body if isinstance(n, ast.ImportFrom)}
    assert stubbed.keys() == set(rltrials.__all__)
    for name, module in stubbed.items():
        assert getattr(importlib.import_module(module), name) is getattr(rltrials, name)


def test_importing_the_package_imports_only_its_import_hook():
    code = "import sys, rltrials; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    loaded = {m for m in modules if m.startswith(("rltrials.", "pydantic", "numpy"))}
    assert not loaded


def test_the_examples_use_only_public_names():
    for file in (ROOT / "examples").rglob("*.py"):
        assert not re.search(r"(from|import) rltrials\.", file.read_text()), file
