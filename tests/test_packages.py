"""Packages that add to rltrials: the guide's example, faulty ones, and the bundled studies."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rltrials
from rltrials.api.user_code import forget_modules
from rltrials.storage.attempts import read_attempts
from rltrials.storage.paths import StudyPaths

ROOT = Path(__file__).parents[1]
SMALL = ("--config", "seeds=[1]", "snapshots=1", "hypotheses=[]", "baselines=[]")
NAMES = """
from pathlib import Path
from rltrials.study.loading import load_grid
print(*load_grid([Path("levers.yaml")], {}, Path())[1].runs)
"""
DEALT = """
from levers import Levers
from rltrials import Environment, Recipe

class Chance(Recipe):
    name = "chance"

    def build(self, site):
        (site.folder(self) / "chance.txt").write_text("0")
        return {}

class Dealt(Environment):
    interface = "control"

    def recipes(self):
        return [Chance()]

    def make(self, site, task=None):
        return Levers([float((site.folder(Chance()) / "chance.txt").read_text())] * 2)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    source = shutil.copytree(ROOT / "examples/package", folder / "source")
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--quiet")
    pip = [sys.executable, "-m", "pip", "install", *offline, "--target", folder / "built", source]
    subprocess.run(pip, check=True)
    return folder / "built"


@pytest.fixture
def packages(tmp_path_factory, monkeypatch):
    """A folder that the commands of a test find packages in."""
    folder = tmp_path_factory.mktemp("environment") / "site-packages"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return folder


@pytest.fixture
def bandit(built, packages, lab):
    shutil.copytree(built, packages, dirs_exist_ok=True)
    lab.cli("new", "levers", "--from", "bandit")
    return lab


def install(packages, name, code, **groups):
    (packages / f"{name}.py").write_text(code)
    (info := packages / f"{name}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    sections = (f"[rltrials.{group}]\n{entries}\n" for group, entries in groups.items())
    (info / "entry_points.txt").write_text("".join(sections))


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


@pytest.mark.slow
def test_the_example_gives_a_starter_a_kind_and_a_command(bandit):
    assert "How likely each lever is to pay." in (bandit.folder / "plan.schema.json").read_text()
    bandit.cli("run", "levers.yaml", "results/levers/scores.csv", *SMALL)
    assert "learning pulls lever 2." in bandit.cli("pulls", "results/levers", "learning")
    results = rltrials.load(bandit.folder / "results/levers")
    assert results.scores["return"].iloc[-1] > 0.7
    attempts = read_attempts(StudyPaths(bandit.folder / "results/levers"))
    (version,) = {attempt.packages["rltrials-bandit"] for attempt in attempts}
    assert re.fullmatch(r"1\.0@\w{12}", version)  # Installed from a folder, so by its content.


def test_a_new_version_or_new_code_of_a_package_gives_new_runs(bandit, packages):
    def names():
        return set(bandit.call([sys.executable, "-c", NAMES]).split())

    first = names()
    edit(next(packages.glob("*.dist-info/METADATA")), "Version: 1.0", "Version: 1.1")
    upgraded = names()
    edit(packages / "rltrials_bandit/environment.py", "random() <", "random() >")
    assert len(first | upgraded | names()) == 3 * len(first) > 0


def test_a_recipe_of_ones_own_is_built_again_once_its_code_changes(lab, play_out):
    (lab.folder / "dealt.py").write_text(DEALT)
    shutil.copy(ROOT / "examples/package/rltrials_bandit/environment.py", lab.folder / "levers.py")
    lab.write_one_run(environment={"kind": "dealt:Dealt"}, learner={"kind": "reinforce"}, budget=1)

    def score():
        study = play_out(lab.study())
        (run,) = study.grid.runs.values()
        evaluation = json.loads(study.grid.evaluation_file(run).read_text())
        return evaluation["evaluations"][-1]["scores"]["return"]

    assert score() == 0
    edit(lab.folder / "dealt.py", 'write_text("0")', 'write_text("1.0")')
    forget_modules()
    assert score() == 1


def test_a_conda_job_finds_every_package_without_the_installation(bandit):
    link = "from rltrials.workflow.bundle import packages_alone; print(packages_alone())"
    folder = bandit.call([sys.executable, "-c", link]).strip()
    found = (
        "from importlib import metadata, util\n"
        "for entry in metadata.entry_points(group='rltrials.environments'):\n"
        "    print(entry.name, entry.dist.version, util.find_spec(entry.module.split('.')[0]).name)"
    )
    alone = [sys.executable, "-S", "-c", found]
    said = subprocess.check_output(alone, env={"PYTHONPATH": folder}, text=True).splitlines()
    assert {"bandit 1.0 rltrials_bandit", f"gameboy {rltrials.__version__} rltrials_studies"} <= {
        *said
    }


def test_a_broken_package_stops_only_what_names_it(lab, packages):
    entry = "shaky = shaky:Thing"
    install(packages, "shaky", "import absent", environments=entry, commands=entry, plugins=entry)
    cause = "package shaky offers 'shaky'.*No module named 'absent'"
    assert re.search(f"Warning: The {cause}", lab.cli("status"))
    assert "Wrote other.yaml" in lab.cli("new", "other")
    assert "inspect" in lab.cli("--help")
    assert re.search(f"Error: The {cause}", lab.cli("shaky", succeeds=False))
    lab.write(environment={"kind": "shaky"})
    said = lab.cli("register", "plan.yaml", succeeds=False)
    assert re.search(f"environment.kind: The {cause}", said)


def test_no_package_silently_takes_a_name_that_is_in_use(lab, packages):
    code = (
        "from rltrials import Plugin, Settings\n"
        "class Keys(Settings):\n    {}: int = 7\n"
        "PLUGIN = Plugin(keys=Keys)\n"
        "def command(): print('taken over')"
    )
    commands = "status = rival:command\nplay = rival:command"
    offers = {"learners": "table = rival:Keys", "commands": commands}
    install(packages, "rival", code.format("seeds"), plugins="a = rival:PLUGIN", **offers)
    install(packages, "second", code.format("rom"), plugins="a = second:PLUGIN")
    said = lab.cli("status")
    assert "taken over" not in said and "slow" in said
    assert "rival adds the key 'seeds'" in said and "adds the key 'rom', as the package" in said
    assert "rltrials and rival each offer the command play" in lab.cli("play", succeeds=False)
    lab.write(learner={"kind": "table"})
    said = lab.cli("register", "plan.yaml", succeeds=False)
    assert "rltrials and rival each offer the kind 'table'" in said


def test_the_core_names_none_of_the_studies():
    names = r"game.?boy|pyboy|pok[eé]mon|lantern|board.?sim|debug.?zero|code.?review|save state"
    names += r"|rltrials_studies|(?<![a-z])roms?(?![a-z])|reinforce(?![a-z])"
    files = [*ROOT.glob("scripts/rltrials/**/*.*"), *ROOT.glob("rules/*"), ROOT / "Snakefile"]
    found = [
        f"{file.relative_to(ROOT)}: {word}"
        for file in files
        if file.is_file() and file.suffix != ".pyc"
        for word in re.findall(names, file.read_text(errors="replace").lower())
    ]
    assert not found
