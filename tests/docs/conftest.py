"""A reader who follows the manual's code blocks, by the rules in CONTRIBUTING.md."""

import os
import re
import sys
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from rltrials.api.settings.base import merge
from rltrials.api.user_code import forget_modules
from rltrials.workflow.preflight import check_components

DOCS = Path(__file__).parents[2] / "docs"


def read_blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (DOCS / page).read_text())


class Reader:
    def __init__(self, lab):
        self.lab, self.folder, self.plans = lab, lab.folder, {}

    def follow(self, page):
        for (language, text), following in pairwise([*read_blocks(page), ("", "")]):
            shown = following[1] if following[0] == "text" else ""
            if named := re.match(r"# (In )?(\S+)\n", text):
                self._save(named[2], text[named.end() :], edit=named[1])
            elif language == "bash":
                self._run(["bash", "-ec", text], shown)
            elif language == "python":
                self._run([sys.executable, "-c", text], shown)
            elif language == "latex":
                (self.folder / "paper.tex").write_text(text)

    def study(self, plan, **overlay):
        """As a new process would read and check it."""
        forget_modules()
        self.lab.plan_file = self.folder / plan
        check_components(study := self.lab.study(**overlay))
        return study

    def _save(self, name, text, edit):
        path = self.folder / name
        if edit:
            merged = merge(yaml.safe_load(path.read_text()), yaml.safe_load(text))
            text = yaml.safe_dump(merged, sort_keys=False)
        path.write_text(text)
        if re.search(r"(?m)^study:", text):
            self.plans[name] = path

    def _run(self, command, shown):
        said = self.lab.call(command, succeeds=not shown.startswith("Error"))
        parts = (r"\s+".join(map(re.escape, part.split())) for part in shown.split("..."))
        assert re.search(".*?".join(parts), said, re.S), f"{said}\nThe page shows:\n{shown}"


@pytest.fixture
def blocks():
    return read_blocks


@pytest.fixture
def reader(lab, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    yield Reader(lab)
    forget_modules()
