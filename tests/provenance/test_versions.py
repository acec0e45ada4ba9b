"""A run's packages: what is recorded, what an upgrade repeats, and what is never pooled."""

import csv
import json
import shutil
import sys
import venv
from pathlib import Path

import pytest

from rltrials.api import interpreters
from rltrials.api.user_code import is_installed
from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.jobs.train import train
from rltrials.provenance import packages
from rltrials.report import ledger
from rltrials.report.own_files import remove_outdated_summaries
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.study import versions
from rltrials.study.kept_edits import keep_runs
from rltrials.study.registration import bind_results, register
from rltrials.study.versions import Versions
from rltrials.verify.folder import verify
from rltrials.workflow.preflight import check_components

SCRIPT = """
import importlib, pathlib, sys
level = importlib.import_module("physics").LEVEL
open("log.csv", "w").write(f"step,ret\\n10,{level + int(sys.argv[1]) / 10}\\n")
"""
OWN = "{plan}/.venv/bin/python {plan}/train.py {seed}"


def install(site, name, version, code="", requires=()):
    for old in site.glob(f"{name}-*.dist-info"):
        shutil.rmtree(old)
    (info := site / f"{name}-{version}.dist-info").mkdir(parents=True)
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {it}" for it in requires)]
    (info / "METADATA").write_text("\n".join(lines))
    (site / f"{name}.py").write_text(f"LEVEL = {version}\n{code}")
    shutil.rmtree(site / "__pycache__", ignore_errors=True)


def site_of(lab):
    return next(lab.folder.glob(".venv/lib/*/site-packages"))


@pytest.fixture
def script(lab):
    venv.create(lab.folder / ".venv", symlinks=True)
    install(site_of(lab), "physics", 1)
    install(site_of(lab), "plots", 1)
    (lab.folder / "train.py").write_text(SCRIPT)
    scores = {"files": "log.csv", "key": "ret", "final": "last"}
    lab.write_one_run(
        environment={"kind": "external"},
        learner={"kind": "command", "run": OWN, "scores": scores},
        budget=10,
        snapshots=1,
    )
    return lab


@pytest.fixture
def run(finish):
    """As the workflow does it. Returns the study, and what its user was told."""

    def run(lab):
        interpreters._ask.cache_clear()
        study = lab.study()
        grid, told = Versions(study.grid).follow_upgrades(study.registration)
        grid.remember()
        remove_outdated_summaries(study := lab.study())
        check_components(study)
        bind_results(study.grid, study.registration)
        return finish(lab), " ".join(told)

    return run


def scores(study):
    with study.summaries.scores.open() as file:
        return [float(row["return"]) for row in csv.DictReader(file)]


def named(study):
    return ledger.provenance(read_attempts(study.paths), Versions(study.grid).counted())


def keep(lab):
    return keep_runs(lab.plan_file, lab.grid(), "It only mends a typo", (), False)


def trainings(study):
    return sum(it.job in ("train", "trial") and it.finished for it in read_attempts(study.paths))


def test_an_upgrade_between_seeds_trains_again_and_the_paper_names_what_ran(script):
    script.edit(seeds=[1, 2])
    script.run("--config", "only_seeds=1")
    install(site_of(script), "physics", 2)
    output = " ".join(script.run("all", "paper").split())
    assert "physics (1 -> 2)" in output and "rltrials keep" in output
    assert scores(script.study()) == [2.1, 2.2]
    compute = (script.results / "paper/compute.tex").read_text()
    assert "physics 2" in compute and "physics 1" not in compute
    for name in ("paper/compute.tex", "report.html", "ledger.md"):
        text = (script.results / name).read_text()
        assert "physics 2" in text and "numpy" not in text and "plots 1" not in text


@pytest.mark.parametrize(
    "line",
    [OWN, "sh {plan}/run.sh {seed}", "env PYTHONPATH=/nowhere " + OWN],
    ids=["venv", "shell", "env"],
)
def test_only_a_package_that_the_script_imports_counts(script, run, line):
    wrapper = f'exec "{script.folder}/.venv/bin/python" "{script.folder}/train.py" "$@"'
    (script.folder / "run.sh").write_text(wrapper)
    script.edit(learner={"run": line})
    register(script.plan_file, script.grid())
    run(script)
    install(site_of(script), "plots", 2)
    install(site_of(script), "jupyter", 1)
    study, told = run(script)
    assert (trainings(study), told) == (1, "")

    install(site_of(script), "physics", 2)
    study, told = run(script)
    assert scores(study) == [2.1] and "physics (1 -> 2)" in told
    assert "1 other run had finished with other packages" in " ".join(study.stats().disclosures)
    assert study.registration_status == "registered" and not verify(script.results).faults

    install(site_of(script), "physics", 1)
    study, _ = run(script)
    assert (scores(study), trainings(study)) == ([1.1], 2)


def test_where_imports_cannot_be_seen_every_package_counts(script, run):
    script.edit(learner={"run": OWN.replace("python", "python -I")})
    assert "plots 1" in named(run(script)[0])["Packages of the script"]
    install(site_of(script), "plots", 2)
    assert trainings(run(script)[0]) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="It needs /proc.")
@pytest.mark.parametrize("path", [".", ".:$PYTHONPATH"])
def test_a_shell_script_cannot_hide_its_interpreter(script, run, path):
    (script.folder / "sitecustomize.py").write_text("")
    (script.folder / "train.py").write_text(SCRIPT + "import time; time.sleep(2.5)")
    wrapper = f'out=$PWD; cd "$(dirname "$0")"; PYTHONPATH={path} .venv/bin/python train.py $1 $out'
    (script.folder / "run.sh").write_text(wrapper)
    source = (script.folder / "train.py").read_text()
    (script.folder / "train.py").write_text(source.replace('"log.csv"', 'sys.argv[2] + "/log.csv"'))
    script.edit(learner={"run": "sh {plan}/run.sh {seed}"})
    assert "physics 1" in named(run(script)[0])["Packages of the script"]
    install(site_of(script), "physics", 2)
    assert "physics (1 -> 2)" in " ".join(Versions(script.grid()).follow_upgrades(None)[1])


def test_a_projects_own_sitecustomize_runs_and_hides_nothing(script):
    (own := script.folder / "src").mkdir()
    (own / "sitecustomize.py").write_text("import builtins; builtins.CUSTOMIZED = True")
    (script.folder / "train.py").write_text("import sitecustomize; CUSTOMIZED" + SCRIPT)
    (site_of(script) / "own.pth").write_text(str(own))
    script.run()
    recorded = named(script.study())["Packages of the script"]
    assert [line.split()[0] for line in recorded] == ["physics", "python"]


def test_a_script_may_start_another_interpreter_than_its_own(script, run):
    install(site_of(script), "numpy", 1)
    (script.folder / "train.py").write_text("import numpy" + SCRIPT)
    (script.folder / "launch.py").write_text(
        "import subprocess, sys; at = sys.path[0]\n"
        "subprocess.run([f'{at}/.venv/bin/python', f'{at}/train.py', sys.argv[1]])"
    )
    script.edit(seeds=[1, 2], learner={"run": "python {plan}/launch.py {seed}"})
    assert scores(run(script)[0]) == [1.1, 1.2]
    install(site_of(script), "physics", 2)
    assert scores(run(script)[0]) == [2.1, 2.2]


def test_a_launcher_that_finds_the_project_from_its_folder(script, run, tmp_path_factory):
    (uv := tmp_path_factory.mktemp("bin") / "uv").write_text(
        """#!/bin/sh
        while [ "$1" != python ]; do shift; done; shift; at=$PWD
        while [ "$at" != / ] && [ ! -d "$at/.venv" ]; do at=$(dirname "$at"); done
        [ "$at" = / ] && exec python "$@" || exec "$at/.venv/bin/python" "$@"
        """
    )
    uv.chmod(0o755)
    script.edit(learner={"run": f"{uv} run python {{plan}}/train.py {{seed}}"})
    assert "physics" in versions.script_interpreter(script.grid().arms["slow"]).packages()
    run(script)
    install(site_of(script), "physics", 2)
    assert scores(run(script)[0]) == [2.1]


def test_a_package_from_a_folder_is_known_by_its_content(script, run):
    def reinstall(level, folder):
        install(site := site_of(script), "physics", 1, f"LEVEL = {level}")
        origin = {"url": f"file:///{folder}", "dir_info": {}}
        (site / "physics-1.dist-info/direct_url.json").write_text(json.dumps(origin))
        own = f"physics.py,sha256={level},9\nphysics-1.dist-info/direct_url.json,sha256={folder},9"
        (site / "physics-1.dist-info/RECORD").write_text(own)

    reinstall(1, "clone")
    run(script)
    reinstall(1, "moved")
    assert trainings(run(script)[0]) == 1
    reinstall(2, "moved")
    assert scores(run(script)[0]) == [2.1]


@pytest.mark.parametrize("line", [OWN, "env DEBUG=1 " + OWN], ids=["venv", "env"])
def test_an_environment_that_is_deleted_and_made_again(script, run, line):
    script.edit(learner={"run": line})
    run(script)
    shutil.rmtree(script.folder / ".venv")
    assert trainings(run(script)[0]) == 1
    script.edit(seeds=[1, 2])
    with pytest.raises(UserError, match="not a program that can be run"):
        check_components(script.study())
    venv.create(script.folder / ".venv", symlinks=True)
    install(site_of(script), "physics", 1)
    assert trainings(run(script)[0]) == 2


def test_an_upgrade_is_seen_in_the_folder_of_another_python(script, run):
    (script.folder / "run.sh").write_text(OWN.format(plan=script.folder, seed="$1"))
    script.edit(learner={"run": "sh {plan}/run.sh {seed}"})
    run(script)
    install(site_of(script), "physics", 2)
    (old := site_of(script).parent).rename(old.with_name("python3.99"))
    assert "physics (1 -> 2)" in " ".join(Versions(script.grid()).follow_upgrades(None)[1])


def test_a_script_in_another_language_has_unknown_versions(script, run):
    (script.folder / "run.sh").write_text('printf "step,ret\\n10,$1\\n" > log.csv')
    script.edit(learner={"run": "sh {plan}/run.sh {seed}"})
    study, _ = run(script)
    facts = named(study)
    assert facts["Packages of the script"] == ["unknown"]
    assert [line.split()[0] for line in facts["Packages outside the script"]] == ["rltrials"]
    assert "script of slow are unknown" in " ".join(study.stats().disclosures)


@pytest.mark.parametrize("begun", [False, True])
def test_keep_pools_the_versions_and_says_so(script, run, begun):
    script.edit(seeds=[1, 2])
    run(script)
    install(site_of(script), "physics", 2)
    if begun:  # The user saw the warning, and pressed Ctrl-C.
        Versions(script.grid()).follow_upgrades(None)[0].remember()
    keep(script)
    script.edit(seeds=[1, 2, 3])
    study, told = run(script)
    assert (scores(study), told) == ([1.1, 1.2, 2.3], "")
    assert "kept across a change of physics (1, 2)" in " ".join(study.stats().disclosures)
    install(site_of(script), "physics", 3)
    assert scores(run(script)[0]) == [3.1, 3.2, 3.3]


def test_an_upgrade_repeats_the_tuning_and_keep_undoes_that(script, run):
    script.edit(tuning={"trials": 2, "budget": 10, "space": {"options.rate": [1, 2]}})
    run(script)
    install(site_of(script), "physics", 2)
    grid, _ = Versions(before := script.grid()).follow_upgrades(None)
    assert not {*grid.trials, *grid.runs} & {*before.trials, *before.runs}
    grid.remember()
    keep(script)
    assert trainings(run(script)[0]) == 3


def test_elsewhere_runs_stand_but_get_no_unlike_company(script, run, monkeypatch):
    run(script)
    monkeypatch.setattr(versions.socket, "gethostname", lambda: "another")
    install(site_of(script), "physics", 2)
    study, told = run(script)
    assert scores(study) == [1.1] and "They stand" in told
    script.edit(seeds=[1, 2])
    with pytest.raises(UserError, match=r"physics \(1 -> 2\).*rltrials keep"):
        run(script)
    keep(script)
    assert scores(run(script)[0]) == [1.1, 2.2]
    shutil.rmtree(script.folder / ".venv")
    assert trainings(run(script)[0]) == 2 and not verify(script.results).faults


def test_jobs_that_could_not_see_each_other_are_not_pooled(script, run, monkeypatch):
    script.edit(seeds=[1, 2])
    monkeypatch.setattr(Versions, "require_like_others", lambda *_: None)
    (study := script.study()).freeze()
    for version, name in enumerate(study.grid.runs, 1):
        install(site_of(script), "physics", version)
        train(study, name, 1, 0)
    with pytest.raises(UserError, match=r"unlike packages: physics \(1 -> 2\)"):
        summaries.scores(study)


def test_a_run_during_which_a_package_changed_is_not_kept(script, run):
    old, new = (str(site_of(script) / f"physics-{it}.dist-info") for it in (1, 2))
    upgrade = f"""
if pathlib.Path({old!r}).exists():
    pathlib.Path({old!r}).rename({new!r}).joinpath("METADATA").write_text("Version: 2")
"""
    (script.folder / "train.py").write_text(SCRIPT + upgrade)
    with pytest.raises(UserError, match=r"while .* was running: physics \(1 -> 2\)"):
        run(script)
    assert "physics 2" in named(run(script)[0])["Packages of the script"]


def test_what_was_not_recorded_is_no_other_version(script, run):
    script.edit(learner={"scores": {"key": "wrong"}})
    with pytest.raises(UserError, match="no metric"):
        run(script)
    script.edit(seeds=[1, 2], learner={"scores": {"key": "ret"}})  # The log is only read again.
    study, _ = run(script)
    assert not study.stats().disclosures
    for file in study.paths.folder.glob("**/2-*/**/train-1.json"):
        ours = {"rltrials": "0.2.0", "python": "3.9.1"}
        old = {"packages": ours, "script": False, "installation": None}
        Attempt.read(file).model_copy(update=old).write(file)
    script.edit(seeds=[1, 2, 3])
    said = " ".join(run(script)[0].stats().disclosures)
    assert "were not recorded" in said and "3.9.1" not in said


def test_arms_may_compare_two_environments(script, run):
    venv.create(script.folder / ".newer", symlinks=True)
    install(next(script.folder.glob(".newer/lib/*/site-packages")), "physics", 2)
    script.edit(arms={"newer": {"learner": {"run": OWN.replace(".venv", ".newer")}}})
    study, _ = run(script)
    assert sorted(scores(study)) == [1.1, 2.1]
    assert "the version of physics" in " ".join(study.stats().disclosures)


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    """One more folder of packages for our own interpreter."""
    folder = tmp_path_factory.mktemp("environment") / "site-packages"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    yield folder
    for name in ("physics", "solver"):
        sys.modules.pop(name, None)


def test_a_users_environment_depends_on_what_it_imports(lab, site, run, monkeypatch):
    # The other tests' modules would pass for the user's, and no real job has them.
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        kept = name.startswith(("rltrials", "__main__")) or file.startswith(sys.base_prefix)
        if file and not (kept or is_installed(Path(file))):
            monkeypatch.delitem(sys.modules, name)
    install(site, "solver", 1)
    install(site, "physics", 1, "import solver", requires=["solver"])
    install(site, "plots", 1)
    lab.write_dial({"a": {}}, seeds=[1], baselines=["random"])
    with (lab.folder / "dial.py").open("a") as file:
        file.write("\nimport physics\n")
    first, _ = run(lab)
    recorded = {line.split()[0] for line in named(first)["Packages"]}
    assert {"python", "numpy", "gymnasium", "physics", "solver"} <= recorded
    assert not recorded & {"plots", "snakemake", "psutil", "typer"}
    install(site, "plots", 2)
    assert trainings(run(lab)[0]) == 1
    install(site, "solver", 2)
    second, _ = run(lab)
    assert trainings(second) == 2 and "solver 1" not in named(second)["Packages"]
    assert second.grid.evaluation_key != first.grid.evaluation_key  # The baseline plays again.


def test_a_warm_start_follows_its_source_there_and_back(lab, site, run):
    (lab.folder / "pole.py").write_text(
        "import physics\nfrom gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Pole(CartPoleEnv): pass"
    )
    lab.write_one_run(budget=32, snapshots=1, arms={"a": {}, "b": {"start_from": "a"}})
    lab.edit(environment={"id": "pole:Pole", "max_episode_steps": 20})
    for version, trained in ((1, 2), (2, 4), (1, 4)):
        install(site, "physics", version)
        assert trainings(study := run(lab)[0]) == trained
    assert "For a and b, 2 other runs" in " ".join(study.stats().disclosures)


def test_a_run_that_recorded_no_commit_gets_company_of_the_same_number(lab, site, run):
    install(site, "physics", 1)
    (site / "physics-1.dist-info/direct_url.json").write_text('{"vcs_info": {"commit_id": "abc"}}')
    lab.write_dial({"a": {}}, seeds=[2])
    with (lab.folder / "dial.py").open("a") as file:
        file.write("\nimport physics\n")
    assert "physics 1@abc" in named(run(lab)[0])["Packages"]
    for file in lab.results.glob("runs/**/train-1.json"):
        old = {"packages": {"physics": "1"}, "installation": None}
        Attempt.read(file).model_copy(update=old).write(file)
    lab.edit(seeds=[1, 2])
    assert trainings(run(lab)[0]) == 2


def test_a_finished_study_of_bundled_parts_outlives_an_upgrade_of_torch(lab, site, run):
    def upgrade_torch(version):
        install(site, "torch", version)
        (site / "torch.py").unlink()

    upgrade_torch(1)
    lab.write_one_run(budget=32, snapshots=1)
    run(lab)
    upgrade_torch(2)
    study, told = run(lab)
    assert trainings(study) == 1 and "They stand" in told
    lab.edit(seeds=[1, 2])
    study, told = run(lab)
    assert trainings(study) == 3 and "torch (1 -> 2)" in told


def test_a_forked_job_has_the_versions_that_were_preloaded(lab, site, run, monkeypatch):
    install(site, "physics", 1)
    lab.write_dial({"a": {}}, seeds=[1])
    with (lab.folder / "dial.py").open("a") as file:
        file.write("\nimport physics\n")
    monkeypatch.setattr(packages, "_preloaded", [])
    packages.before_preloading()
    install(site, "physics", 2)
    with pytest.raises(UserError, match=r"physics \(1 -> 2\)"):
        run(lab)
