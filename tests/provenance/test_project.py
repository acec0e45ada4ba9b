"""A result belongs to the code that made it: which files count, and the frozen copy."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rltrials.api.user_code import forget_modules
from rltrials.errors import UserError
from rltrials.provenance import layout
from rltrials.storage.attempts import read_attempts
from rltrials.storage.runs import EvaluationRecord
from rltrials.study.kept_edits import keep_runs
from rltrials.study.registration import register
from rltrials.study.study import Study
from rltrials.verify.folder import verify
from rltrials.workflow.preflight import advice

HEAD = "import json, os, pathlib, subprocess, sys\nHERE = pathlib.Path(__file__).parent\n"
LOG = "open('log.csv', 'w').write(f'step,ret\\n10,{level}\\n')\n"
# A test's own edits come in the middle of a run, from outside the project.
MEANWHILE = "os.system(os.environ.get('MEANWHILE', ''))\n"
AFTERWARDS = "os.system(os.environ.get('AFTERWARDS', ''))\n"
LARGE = " " * 3 * 2**20

# By name: the code that gives `level`, the file that decides it, and any other files.
WAYS = {
    "config": ("level = json.load(open(HERE / 'conf/a.json'))", {"conf/a.json": "1"}),
    "unnamed": ("level = int((HERE / 'tad.p'[::-1]).read_text())", {"p.dat": "1"}),
    "child": ("level = int(subprocess.check_output(['cat', HERE / 'm.xml']))", {"m.xml": "1"}),
    "picture": ("level = int(next((HERE / 'art').iterdir()).read_text())", {"art/a.png": "1"}),
    "prompt": ("level = int((HERE / f'{chr(97)}.md').read_text())", {"a.md": "1"}),
    "large": ("level = int((HERE / 'big.bin').read_text())", {"big.bin": "1" + LARGE}),
    "ignored": (
        "level = int((HERE / 'data' / 'x.npy').read_text())",
        {"data/x.npy": "1", ".gitignore": "/data/\n"},
    ),
    "expert": (
        "level = 'art' and int((HERE / 'checkpoints/expert.pt').read_text())",
        {"checkpoints/expert.pt": "1", "checkpoints/mine.pt": "7"},
    ),
    "src": (
        "sys.path.insert(0, str(HERE / 'src'))\nfrom pkg import level",
        {"src/pkg/inner.py": "level = 1", "src/pkg/__init__.py": "from .inner import level"},
    ),
    "dynamic": (
        "import importlib\nlevel = importlib.import_module('algos.' + chr(97)).level",
        {"algos/a.py": "level = 1"},
    ),
    "target": (
        "from pydoc import locate as find\nlevel = find(open(HERE / 'n.yaml').read()[10:])",
        {"nets.py": "width = 1", "n.yaml": "_target_: nets.width"},
    ),
    "shell": (
        "level = int(subprocess.check_output(['sh', HERE / 'go.sh']))",
        {
            "deep.py": "L = 1",
            "go.sh": 'python -S "$(dirname "$0")/inner.py"',
            "inner.py": "import deep\nprint(deep.L)",
        },
    ),
    "above": ("level = int((HERE / '../shared/b.txt').read_text())", {"../shared/b.txt": "1"}),
}
BYSTANDERS = {
    "README.md": "1",
    "notes.md": "1",
    "look.ipynb": "1",
    "plot.py": "import matplotlib\nx = 1",
    "curve.png": "1",
    "other.yaml": "study: other1\narms: {a: {learner: {run: 'python {plan}/o.py {plan}/o.json'}}}",
    "o.py": "x = 1",
    "o.json": "1",
    "third.json": '{"study": "third1", "arms": {"a": {}}}',
    "plan.schema.json": '{"description": "1 is saved"}',
    **dict.fromkeys(("saved/rltrials-manifest.json", "saved/stats.json"), "1"),
    **dict.fromkeys(("rltrials-manifest.json", "stats.json"), "1"),
    "cluster.yaml": "resources: {train: {threads: 1}}",
    "submit.sh": "python plot.py 1",
    "Snakefile": "rule count1:\n    output:\n        'count.csv'",
    "count.csv": "1",
    "slurm-12.out": "1",
    "run.log": "1",
    "log.csv": "1",
    "outputs/today/.hydra/a.json": "1",
    "checkpoints/art/latest.pt": "1",
    "wandb/run/files/n.yaml": "1",
    "tests/test_it.py": "x = 1",
    ".venv/pyvenv.cfg": "1",
    "pyproject.toml": "version = 1\nreadme = 'README.md'",
}


@pytest.fixture(autouse=True)
def as_a_new_process(monkeypatch, tmp_path):
    forget_modules()
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    yield
    forget_modules()


def write(lab, files):
    for name, text in files.items():
        (lab.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.folder / name).write_text(text)


def raise_level(file):
    file.write_text(file.read_text().replace("1", "50", 1))


def script(lab, code, files=(), run="python -S {plan}/train.py", **more):
    write(lab, {"train.py": f"{HEAD}{MEANWHILE}{code}\n{AFTERWARDS}{LOG}", **dict(files)})
    scores = {"files": "log.csv", "key": "ret", "final": "last"}
    lab.plan = {"study": "tiny", "arms": {"a": {}}, "seeds": [1], "budget": 10, "snapshots": 1}
    lab.edit(learner={"kind": "command", "run": f"{run} {{seed}} {{budget}}", "scores": scores})
    lab.edit(**more)


@pytest.fixture
def scores(play_out):
    """Runs a study as its jobs would, on the frozen code."""

    def run(lab, after_freezing=lambda: None):
        forget_modules()
        frozen = lab.study().freeze()
        after_freezing()
        sys.modules.pop("physics", None)
        grid = play_out(Study.thaw(frozen)).grid
        records = (EvaluationRecord.read(grid.evaluation_file(it)) for it in grid.runs.values())
        return [record.evaluations[-1].scores["return"] for record in records]

    return run


def names(lab):
    forget_modules()
    return set(lab.grid().runs)


@pytest.mark.parametrize("way", WAYS)
def test_a_file_counts_however_it_is_read_and_bystanders_do_not(lab, scores, way):
    code, files = WAYS[way]
    script(lab, code, files)
    assert scores(lab) == [1]
    before = names(lab)
    write(lab, BYSTANDERS)
    assert names(lab) == before
    raise_level(lab.folder / (name := next(iter(files))))
    assert any(f"the file {name} changed" in line for line in advice(lab.study()))
    assert scores(lab) == [50]


@pytest.mark.parametrize("seed", range(16))
def test_after_any_edit_the_scores_are_those_of_the_named_code(lab, scores, monkeypatch, seed):
    rng, files, code = random.Random(seed), {}, "total = 0\n"
    for way in rng.sample(sorted(WAYS), 4) + ["large"] * (seed % 4 == 0):
        code += f"{WAYS[way][0]}\ntotal = total * 100 + level\n"
        files |= WAYS[way][1]
    script(lab, code + "level = total", files | dict(rng.sample(sorted(BYSTANDERS.items()), 4)))
    pristine = shutil.copytree(lab.folder.parent, lab.folder.parent.with_suffix(".copy"))
    edited = lab.folder / rng.choice([name for name in files if "1" in files[name]] + ["plot.py"])
    edited = lab.folder / "big.bin" if seed % 8 == 0 else edited
    edited.touch()

    def by_hand(folder):
        (empty := pristine / f"empty{rng.random()}").mkdir()
        subprocess.run([sys.executable, "-S", folder / "train.py"], cwd=empty, check=True)
        return [float((empty / "log.csv").read_text().split(",")[-1])]

    if seed % 2:
        scores(lab)
        raise_level(edited)
        assert scores(lab) == by_hand(lab.folder)
        return
    with monkeypatch.context() as during:
        during.setenv("MEANWHILE", f"sed -i.bak s/1/50/ {edited}")
        during.setenv("AFTERWARDS", f"mv {edited}.bak {edited}" if rng.random() < 0.7 else "")
        try:
            got = scores(lab)
        except UserError as error:
            assert "big.bin changed while" in str(error)
            got = None
    if got is None:
        assert scores(lab) == by_hand(lab.folder)
        return
    key = read_attempts(lab.grid().paths)[0].code
    stored = lab.results / "code" / key
    named = next(stored.rglob("train.py")).parent
    for name in ("big.bin", "data/x.npy"):  # A reviewer is sent these apart.
        if name in files:
            assert not (named / name).exists()
            (named / name).parent.mkdir(exist_ok=True)
            shutil.copy(pristine / "lab" / name, named / name)
    assert got == by_hand(named) == by_hand(pristine / "lab")


TOTAL = "level = sum(int(it.read_text()) for it in %s)"
# A listing misses no file, and a whole path or the repository's top leads past the frozen copy.
QUIET_WAYS = {
    "tests": (TOTAL % "(HERE / 'tests').glob('*.json')", "tests/a.json"),
    "docs": (TOTAL % "(HERE / 'docs').rglob('*.md')", "docs/x/a.md"),
    "opponents": ("pool = HERE / 'checkpoints'\n" + TOTAL % "pool.iterdir()", "checkpoints/a.pt"),
    "answers": (TOTAL % "(HERE / 'problems').glob('*.out')", "problems/a.out"),
    "programs": (TOTAL % "(HERE / 'bugs').glob('*.py')", "bugs/test_a.py"),
    "seeded": ("level = open(HERE / f'runs/seed{sys.argv[1]}/w.pt').read()", "runs/seed1/w.pt"),
    "study": ("level = (HERE / 'results/old/ledger.csv').read_text()", "results/old/ledger.csv"),
    "notes": ("level = (HERE / 'nosj.seton'[::-1]).read_text()", "notes.json"),
    "whole": ("level = open('ABOVE/data/x.csv').read()", "../data/x.csv"),
    "top": (
        "top = next(it for it in HERE.parents if (it / 'pyproject.toml').exists())\n"
        "level = (top / 'data/x.csv').read_text()",
        "../data/x.csv",
    ),
}


@pytest.mark.parametrize("way", QUIET_WAYS)
def test_what_code_plainly_reads_counts_whatever_it_is_called(lab, scores, way):
    code, name = QUIET_WAYS[way]
    files = {name: "1", "../pyproject.toml": ""}
    script(lab, code.replace("ABOVE", str(lab.folder.parent)), files)
    assert scores(lab) == [1]
    raise_level(lab.folder / name)
    assert scores(lab) == [50]


@pytest.mark.parametrize("path", ["checkpoints/*.pt", "results/old/ledger.csv", "data"])
def test_what_a_config_leads_to_counts(lab, scores, path):
    name = {"data": "data/tests/a.json"}.get(path, path.replace("*", "a"))
    code = TOTAL % "HERE.glob(json.load(open(HERE / 'c.json')).replace('data', 'data/*/*'))"
    script(lab, code, {name: "1", "c.json": json.dumps(path)})
    assert scores(lab) == [1]
    raise_level(lab.folder / name)
    assert scores(lab) == [50]


@pytest.mark.parametrize("how", ["link", "PYTHONPATH"])
def test_a_script_elsewhere_finds_its_neighbours(lab, scores, how):
    files = {"../go.py": f"from helper import level\n{LOG}", "../helper.py": "level = 1"}
    runs = {
        "link": "python {plan}/linked.py",
        "PYTHONPATH": "env PYTHONPATH={plan}/.. python -m go",
    }
    script(lab, "", files, run=runs[how])
    (lab.folder / "linked.py").symlink_to("../go.py")
    assert scores(lab) == [1]
    raise_level(lab.folder / "../helper.py")
    assert scores(lab) == [50]


def test_a_name_that_cannot_be_recorded_is_refused(lab):
    script(lab, "level = 1", {"caf\udce9.dat": "1"})
    with pytest.raises(UserError, match=r"caf.\.dat is not in UTF-8"):
        lab.grid()
    lab.edit(ignore_files=["caf*"])
    assert lab.study().freeze()


@pytest.mark.parametrize("mark", ["../pyproject.toml", "pyproject.toml"])
def test_a_folder_that_is_put_on_the_path_by_its_whole_name_counts(lab, scores, mark):
    code = f"sys.path.insert(0, '{lab.folder.parent}/lib')\nfrom physics import level"
    script(lab, code, {"../lib/physics.py": "level = 1", mark: ""})
    assert scores(lab) == [1]
    raise_level(lab.folder / "../lib/physics.py")
    assert scores(lab) == [50]


def test_a_script_finds_its_output_folders_and_secrets_and_outputs_do_not_count(lab, scores):
    code = (
        "out = HERE / 'saved' / 'model.pt'\nopen(out, 'w')\nprint(out)\n"
        "open(HERE / 'logs/ppo/x.txt', 'w')\n"
        "def table(): return list((HERE / 'results').glob('*/ledger.csv'))\n"
        "level = (HERE / 'conf/secrets.yaml').read_text()"
    )
    files = {"saved/.gitkeep": "", "logs/ppo/old.txt": "", "conf/secrets.yaml": "1", "conf/a": "1"}
    script(lab, code, files)
    assert scores(lab) == [1]
    assert not list(lab.results.rglob("secrets.yaml"))
    before = names(lab)
    write(lab, {"saved/model.pt": "1", "results/other/ledger.csv": "1", "paper.qmd": "1"})
    assert names(lab) == before


def test_what_lies_above_the_plan_may_be_ignored_or_another_studys(lab):
    script(lab, "", {"../train.py": "", "../pyproject.toml": ""}, run="python {plan}/../train.py")
    lab.edit(ignore_files=["*.xlsx", "../scratch/"])
    before = names(lab)
    other = {"../b/plan.yaml": BYSTANDERS["other.yaml"], "../b/o.json": "1"}
    write(lab, {"../table.xlsx": "1", "../scratch/a.csv": "1", **other})
    assert names(lab) == before
    write(lab, {"../table.csv": "1"})
    assert names(lab) != before


def test_each_arm_has_its_own_script_and_config(lab):
    arms = {name: {"learner": {"arguments": f"{{plan}}/conf/{name}1.json"}} for name in "ab"}
    files = {"conf/a1.json": "1", "conf/b1.json": "1"}
    script(lab, "level = json.load(open(sys.argv[-1]))", files, arms=arms)
    before = names(lab)
    raise_level(lab.folder / "conf/b1.json")
    write(lab, {"conf/c1.json": "1"})
    lab.edit(arms={"c": {"learner": {"arguments": "{plan}/conf/c1.json"}}})
    assert [name.split("/")[1] for name in before & names(lab)] == ["a"]


@pytest.mark.parametrize(
    ("read", "name"),
    [
        ("open(HERE / 'nosj.1b'[::-1]).read()", "b1.json"),
        ("subprocess.check_output(['cat', HERE / 'nosj.1b'[::-1]])", "b1.json"),
        ("getattr(__builtins__, '__import__')('1b'[::-1]).level", "b1.py"),
    ],
)
def test_an_arm_cannot_read_another_arms_file_unseen(lab, scores, read, name):
    arms = {"a": {}, "b": {"learner": {"arguments": f"{{plan}}/{name}"}}}
    code = f"try: level = int({read})\nexcept Exception: level = 0"
    files = {name: "level = 1" if name.endswith(".py") else "1"}
    script(lab, code, files, run="python {plan}/train.py", arms=arms)
    with pytest.raises(UserError, match=f"read {name}, which counts only for other.*data_files"):
        scores(lab)
    lab.edit(data_files=[name])
    assert scores(lab) == [1, 1]


@pytest.mark.parametrize("folder", ["checkpoints", ".cache/demos", "ignored"])
def test_a_listing_cannot_miss_files_unseen(lab, scores, monkeypatch, folder):
    monkeypatch.setenv("POOL", folder)
    code = TOTAL % "(HERE / os.environ['POOL']).glob('*')"
    files = {f"{folder}/a.pt": "1", ".gitignore": "ignored/"}
    script(lab, f"os.listdir(HERE)\n{code}", files, run="python {plan}/train.py")
    with pytest.raises(UserError, match=f"lacks files of it, such as {folder}/a.pt.*data_files"):
        scores(lab)
    lab.edit(ignore_files=[f"{folder}/"])
    assert scores(lab) == [0]
    lab.edit(ignore_files=[], data_files=[folder])
    assert scores(lab) == [1]


def test_a_real_hydra_target_counts(lab, scores, needs):
    python = Path(sys.prefix, "script-libraries/bin/python")
    needs(python.exists(), "Hydra in .venv/script-libraries (scripts/install.sh dev)")
    code = (
        "import hydra\nwith hydra.initialize(config_path='conf', version_base=None):\n"
        "    level = hydra.utils.instantiate(hydra.compose('config').net)"
    )
    files = {
        "conf/config.yaml": "defaults: [{net: small}]",
        "conf/net/small.yaml": "_target_: nets.mlp.width",
        "nets/mlp.py": "def width(): return 1",
    }
    script(lab, code, files, run=f"'{python}' {{plan}}/train.py")
    assert scores(lab, lambda: raise_level(lab.folder / "nets/mlp.py")) == [1]
    assert scores(lab) == [50]


def test_the_file_beside_a_reward_function_counts(lab, scores):
    shutil.copy(Path(__file__).parents[1] / "integrations/dataset/pupil.py", lab.folder)
    wage = f"{HEAD}def paid(completions, **_):\n    pay = json.load(open(HERE / 'pay.json'))\n"
    files = {"pay.json": "1", "wage.py": f"{wage}    return [pay] * len(completions)"}
    for name, first in (("train", 0), ("test", 5)):
        rows = ({"prompt": f"{a}+1", "answer": a + 1, "first": a} for a in range(first, first + 4))
        files[f"{name}.jsonl"] = "\n".join(map(json.dumps, rows))
    write(lab, files)
    data = {"train": "train.jsonl", "test": "test.jsonl", "rewards": {"wage:paid": 1}}
    lab.plan = {"study": "tiny", "arms": {"a": {}}, "seeds": [1], "budget": 4, "snapshots": 1}
    lab.edit(environment={"kind": "dataset", **data}, learner={"kind": "pupil:Pupil"})
    before = names(lab)
    assert scores(lab, lambda: raise_level(lab.folder / "pay.json")) == [1]
    assert scores(lab) == [50] and not names(lab) & before


def test_a_registration_names_the_file_holds_in_a_clone_and_can_keep(lab, new_lab, scores):
    script(lab, *WAYS["config"])
    register(lab.plan_file, lab.grid())
    shutil.copytree(lab.folder, (clone := new_lab("elsewhere")).folder, dirs_exist_ok=True)
    write(lab, BYSTANDERS)
    assert scores(lab) == [1] and clone.study().registration
    before = names(lab)
    write(lab, {"table.csv": "1"})
    with pytest.raises(UserError, match=r"(?s)files\.table\.csv.*ignore_files"):
        lab.study()
    lab.edit(ignore_files=["*.csv"])
    assert set(lab.study().grid.runs) == before
    write(lab, {"conf/a.json": "1\n"})
    keep_runs(lab.plan_file, lab.grid(), "A line break.", [], False)
    assert set(lab.study().grid.runs) == before


def test_a_file_that_does_not_count_is_not_there(lab, scores):
    script(lab, *WAYS["unnamed"], ignore_files=["p.dat"])
    with pytest.raises(UserError, match="The script"):
        scores(lab)


def test_the_folder_holds_the_code_and_no_ignored_file_secret_or_large_data(lab, scores, finish):
    files = {
        "conf/a.json": "1",
        "conf/logger.yaml": "api_key: q7Zx01kfLm29Xw\n",
        "conf/local.yaml": "private: 1",
        "conf/big.bin": LARGE,
        "client.py": "def connect(key):\n    return dict(api_key=key)\n",
        "keys.py": "API_KEY = 'q7Zx01kfLm29Xw'\n",
        ".gitignore": "local.*\n",
        ".env": "A=1",
    }
    code = "import client, keys\nlevel = len(os.listdir(HERE / 'conf')) + (HERE / '.env').exists()"
    script(lab, code, files)
    assert scores(lab) == [5]
    (stored,) = (lab.results / "code").glob("*/")
    held = {str(it.relative_to(stored)) for it in stored.rglob("*") if not it.is_dir()}
    assert held == {"plan.yaml", "train.py", "client.py", "conf/a.json"}
    finish(lab)
    assert not verify(lab.results).faults
    raise_level(stored / "conf/a.json")
    assert "a.json" in " ".join(verify(lab.results).faults)


@pytest.mark.parametrize("how", ["{plan}/../train.py", "-m repo.train"])
def test_a_plan_in_a_folder_of_an_installed_repository(lab, scores, monkeypatch, how):
    root = lab.folder.parent
    code = f"{HEAD}from repo.core import level\n{LOG}"
    package = {"../src/repo/__init__.py": "", "../src/repo/core.py": "level = 1"}
    files = {"../pyproject.toml": "", "../train.py": code, "../src/repo/train.py": code}
    files |= {"../setup.py": "", "../README.md": ""}
    script(lab, "", package | files, run=f"python {how}")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    (next(root.glob(".venv/lib/*/site-packages")) / "repo.pth").write_text(str(root / "src"))
    lab.edit(learner={"run": f"{{plan}}/../.venv/bin/python {how} {{seed}} {{budget}}"})
    assert scores(lab, lambda: raise_level(root / "src/repo/core.py")) == [1]
    stored = {it.name for it in lab.results.glob("code/*/*")}
    assert stored >= {"pyproject.toml", "setup.py", "README.md"}  # For `pip install -e`.
    assert scores(lab) == [50]


WORLD = """
import json, pathlib, gymnasium, physics
class World(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, physics.SCALE * json.load(open(%s)), True, False, {}
"""


@pytest.fixture
def world(lab, monkeypatch):
    def make(path="pathlib.Path(__file__).with_name('pay.json')"):
        lab.write_dial({"a": {}}, seeds=[1], environment={"kind": "gymnasium", "id": "world:World"})
        lab.edit(environment={"max_episode_steps": 1})
        write(lab, {"world.py": WORLD % path, "pay.json": "1", "../lib/physics.py": "SCALE = 1"})
        sys.path.append(str(lab.folder.parent / "lib"))
        monkeypatch.chdir(lab.folder)

    yield make
    sys.modules.pop("physics", None)


def test_an_environment_has_its_data_frozen_and_its_library_watched(lab, world, scores):
    world()
    assert scores(lab, lambda: raise_level(lab.folder / "pay.json")) == [1]
    assert scores(lab) == [50]
    before = names(lab)
    lab.edit(seeds=[1, 2])
    with pytest.raises(UserError, match=r"physics\.py changed after the workflow started"):
        scores(lab, lambda: raise_level(lab.folder / "../lib/physics.py"))
    assert not names(lab) & before


def test_an_environment_imports_an_installed_project_from_the_frozen_code(lab, world, scores):
    world()
    write(lab, {"../pyproject.toml": ""})
    assert scores(lab, lambda: raise_level(lab.folder / "../lib/physics.py")) == [1]
    assert scores(lab) == [50]


@pytest.mark.parametrize("name", ["helper.py", "conf/a.json"])
def test_what_a_whole_path_leads_to_is_watched(lab, scores, monkeypatch, name):
    code = "from helper import level\nlevel += json.load(open(HERE / 'conf/a.json'))"
    files = {"helper.py": "level = 1", "conf/a.json": "1"}
    script(lab, code, files, run=f"python -S {lab.folder}/train.py")
    assert scores(lab) == [2]
    lab.edit(seeds=[2])
    monkeypatch.setenv("MEANWHILE", f"sed -i.bak s/1/50/ {lab.folder / name}")
    monkeypatch.setenv("AFTERWARDS", f"mv {lab.folder / name}.bak {lab.folder / name}")
    with pytest.raises(UserError, match=f"{name} changed while"):
        scores(lab)
    monkeypatch.delenv("MEANWHILE")
    monkeypatch.delenv("AFTERWARDS")
    assert scores(lab) == [2]


def test_a_file_that_is_read_from_the_working_folder_is_watched(lab, world, scores):
    world("__file__ and 'pay.json'")
    with pytest.raises(UserError, match=r"pay\.json changed"):
        scores(lab, lambda: raise_level(lab.folder / "pay.json"))
    assert scores(lab) == [50]


def test_an_environment_cannot_read_another_arms_file_or_miss_files_unseen(lab, world, scores):
    world("pathlib.Path(__file__).with_name('nosj.1b'[::-1])")
    write(lab, {"b1.json": "1", "other.py": WORLD % "'b1.json'", "checkpoints/a": "1"})
    lab.edit(arms={"b": {"environment": {"id": "other:World"}}})
    lab.edit(environment={"tasks": {"main": {}}})
    write(lab, {".gitignore": "b1.json"})
    with pytest.raises(UserError, match=r"read b1\.json, which counts only for other arms"):
        scores(lab)
    world("next(pathlib.Path(__file__).with_name('stniopkcehc'[::-1]).iterdir())")
    with pytest.raises(UserError, match="such as checkpoints/a"):
        scores(lab)


def test_a_computed_import_may_reach_the_module_of_another_arm(lab, world, scores):
    world()
    computed = "__import__('rehto'[::-1]).PAY"
    code = WORLD.replace("json.load(open(%s))", computed)
    write(lab, {"world.py": code, "other.py": "PAY = 1" + WORLD % "'pay.json'"})
    lab.edit(arms={"b": {"environment": {"id": "other:World"}}})
    lab.edit(environment={"tasks": {"main": {}}})
    assert scores(lab) == [1, 1]
    raise_level(lab.folder / "other.py")
    assert scores(lab) == [50, 1]


def test_an_environment_may_read_from_the_top_of_the_repository(lab, world, scores, monkeypatch):
    world("'data/pay.json'")
    write(lab, {"../data/pay.json": "1", "../pyproject.toml": ""})
    monkeypatch.chdir(lab.folder.parent)
    assert scores(lab) == [1]
    raise_level(lab.folder / "../data/pay.json")
    assert scores(lab) == [50]


def test_what_a_file_of_the_working_folder_includes_is_watched(lab, world, scores):
    world()
    code = WORLD.replace("json.load(open(%s))", "int(subprocess.getoutput('sh assets/model.xml'))")
    files = {"assets/model.xml": "cat parts/body.xml", "parts/body.xml": "1"}
    write(lab, {"world.py": f"import subprocess{code}", **files})
    with pytest.raises(UserError, match=r"body\.xml changed"):
        scores(lab, lambda: raise_level(lab.folder / "parts/body.xml"))
    assert scores(lab) == [50]


def test_the_settings_in_dot_env_count_and_its_secrets_do_not(lab, scores):
    code = "level = (HERE / '.env').read_text().split()[0][6:]"
    script(lab, code, {".env": "LEVEL=1\nAPI_KEY=q7Zx02kfLm29Xw\n"})
    assert scores(lab) == [1]
    before = names(lab)
    write(lab, {".env": "LEVEL=1\nAPI_KEY=z9Yw73hgKn48Vu\nWANDB_MODE=offline\n"})
    assert names(lab) == before and not list(lab.results.rglob(".env"))
    lab.edit(seeds=[1, 2])
    with pytest.raises(UserError, match=r"\.env changed"):
        scores(lab, lambda: raise_level(lab.folder / ".env"))
    assert scores(lab) == [50, 50]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("answers.key", "LEVEL=1"),
        ("tasks/maze.env", "LEVEL=1"),
        ("tasks/maze.env", "LEVEL=1\nAPI_KEY=q7Zx02kfLm29Xw"),
    ],
)
def test_data_that_is_named_like_a_secret_counts_and_secrets_do_not(lab, scores, name, text):
    code = f"(HERE / 'keys/judge.key').read_text()\nlevel = open(HERE / '{name}').readline()[6:]"
    script(lab, code, {name: text, "keys/judge.key": "q7Zx02kfLm29Xw\n"})
    assert scores(lab) == [1]
    assert not any(b"q7Zx" in it.read_bytes() for it in lab.results.rglob("*") if it.is_file())
    before = names(lab)
    write(lab, {name: text.replace("q7Zx", "z9Yw"), "keys/judge.key": "z9Yw73hgKn48Vu"})
    assert names(lab) == before
    raise_level(lab.folder / name)
    assert scores(lab) == [50]


def test_a_loader_and_its_helper_only_evaluate_again(lab):
    files = {"loader.py": "import act\nload = act.load", "act.py": "load = lambda folder: 1"}
    script(lab, WAYS["config"][0], WAYS["config"][1] | files)
    lab.edit(
        environment={"kind": "gymnasium", "id": "CartPole-v1"}, learner={"policy": "loader:load"}
    )
    before = lab.grid()
    raise_level(lab.folder / "act.py")
    assert names(lab) == set(before.runs) and lab.grid().evaluation_key != before.evaluation_key


def test_what_a_script_writes_beside_itself_stays_and_spoils_nothing(lab, scores):
    script(lab, "open(HERE / 'calls.txt', 'a').write('x')\nlevel = 1", seeds=[1, 2])
    before = names(lab)
    assert scores(lab) == [1, 1] and names(lab) == before
    assert [it.read_text() for it in lab.folder.rglob("calls.txt")] == ["xx"]
    script(lab, "file = HERE / 'n.txt'\nlevel = file.read_text()\nfile.write_text('2')")
    write(lab, {"n.txt": "1"})
    with pytest.raises(UserError, match=r"A run changed n\.txt.*ignore_files"):
        scores(lab)
    assert [it.read_text() for it in lab.results.rglob("n.txt")] == ["1"]


def test_a_killed_run_that_saw_an_edit_loses_its_checkpoint(lab, scores, monkeypatch):
    code = (
        "saved = pathlib.Path(sys.argv[1], 'level')\n"
        "saved.exists() or saved.write_text((HERE / 'big.bin').read_text().strip())\n"
        "level = saved.read_text()"
    )
    script(lab, code, {"big.bin": "1" + LARGE}, run="python -S {plan}/train.py {checkpoint}")
    study = lab.study()
    job = [sys.executable, "-m", "rltrials.jobs", study.freeze(), "train", *study.grid.runs]
    pid, big = lab.folder.parent / "pid", lab.folder / "big.bin"
    variables = {
        "MEANWHILE": f"sed -i.bak s/1/50/ {big}",
        "AFTERWARDS": f"mv {big}.bak {big}; touch {pid}; sleep 600",
    }
    with subprocess.Popen(job, env=os.environ | variables, start_new_session=True) as process:
        while not pid.exists():
            assert process.poll() is None
        os.kill(read_attempts(study.paths)[0].process, 9)
    assert scores(lab) == [1]


def test_editing_disturbs_no_job_of_a_running_workflow_and_signals_pass(lab):
    code = (
        "import time\n(HERE / 'started').touch()\n"
        "while (HERE / 'hold').exists(): time.sleep(.1)\n"
        "from helper import level\n"
        "level += json.load(open(HERE / 'conf/a.json')) + int(sys.argv[1])"
    )
    script(lab, code, {"helper.py": "level = 1", "conf/a.json": "1", "hold": ""}, seeds=[1, 2])
    process = lab.start("--cores", "1")
    lab.wait_for((lab.folder / "started").exists)
    write(lab, {"helper.py": "level = 50", "conf/a.json": "50"})
    (lab.folder / "train.py").unlink()
    (lab.folder / "hold").unlink()
    assert process.wait() == 0, (lab.folder / "started.log").read_text()
    assert [float(row["return"]) for row in lab.table("scores.csv")] == [3, 4]
    (stored,) = (lab.results / "code").glob("*/")
    page = (lab.results / "report.html").read_text()
    assert f"as it ran, in <code>code/{stored.name}" in page
    assert f"has a copy, <code>code/{stored.name}/" in page


def test_only_a_plan_with_code_reads_its_folder_and_a_huge_one_is_refused(lab, monkeypatch):
    monkeypatch.setattr(layout, "MAX_FILES", 3)
    write(lab, BYSTANDERS)
    assert lab.study().code is None
    script(lab, "level = 1")
    with pytest.raises(UserError, match="more than 3 files"):
        lab.grid()


def test_many_files_are_recorded_by_folder_and_read_once(lab, monkeypatch):
    script(lab, "level = 1", {f"maps/{number}.txt": "1" for number in range(300)})
    register(lab.plan_file, lab.grid())
    assert list(json.loads(next(lab.folder.glob("*.json")).read_text())["protocol"]["files"]) == [
        "maps/"
    ]
    lab.grid()
    opened, plain = [], Path.open
    monkeypatch.setattr(Path, "open", lambda it, *a, **k: opened.append(it) or plain(it, *a, **k))
    lab.study()
    assert not [file for file in opened if file.suffix == ".txt"]
    raise_level(lab.folder / "maps/7.txt")
    with pytest.raises(UserError, match=r"files\.maps/"):
        lab.study()
