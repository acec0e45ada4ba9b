"""We change only files that we wrote."""

import json
import random
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest

from rltrials.cli.analyze import analyze
from rltrials.cli.new import write_starter
from rltrials.errors import UserError
from rltrials.report.own_files import (
    OwnSummaries,
    remove_outdated_summaries,
    require_room,
    summary_files,
)
from rltrials.report.paper.destination import destination
from rltrials.storage.checkpoints import checkpoint_steps, new_checkpoint, remove_checkpoints
from rltrials.storage.files import write_text
from rltrials.storage.manifest import MANIFEST, RUN, Manifest
from rltrials.storage.paths import RunPaths, SummaryPaths

BESIDE = ("figures/plot.py", "figures/my_plot.pdf", "clips/demo.gif", "protocol-notes.json")


def put(folder, *names):
    for name in names:
        write_text(folder / name, f"my {name}")


def content(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def mine(folder):
    return {name for name, text in content(folder).items() if text.startswith(b"my ")}


@pytest.fixture
def analysis(tmp_path):
    def run(out, gain=5, figures=False):
        rows = [f"{arm},{seed},{seed + gain * (arm == 'a')}" for arm in "ab" for seed in range(4)]
        write_text(tmp_path / "s.csv", "\n".join(["arm,seed,score", *rows]))
        analyze([str(tmp_path / "s.csv")], "score", out, figures=figures)

    return run


@pytest.mark.parametrize("seed", range(10))
def test_no_order_of_writes_and_removals_loses_a_users_bytes(tmp_path, seed):
    generator, folder, written = random.Random(seed), tmp_path / "results", set()
    own = OwnSummaries(SummaryPaths(folder), RUN, folder / ".lock")
    for step in range(40):
        path = folder / generator.choice(["scores.csv", "figures/a.pdf", *BESIDE[:2]])
        act = generator.choice(["put", "link", "write", "fail", "remove", "clear"])
        if act in ("put", "link") and not (path.exists() and path.read_text() in written):
            written.add(text := f"my {step}")
            write_text(target := tmp_path / str(step), text)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.symlink_to(target) if act == "link" else target.replace(path)
        elif act == "clear":
            own.clear()
            assert not any(text == b"ours" for text in content(folder).values())
        elif path.name not in ("plot.py", "my_plot.pdf"):
            if act == "remove":
                own.remove(path)
            elif act in ("write", "fail"):
                with suppress(ZeroDivisionError), own.writing(path):
                    write_text(path, "ours")
                    assert 1 / (act == "write")
        assert written <= {text.decode() for text in content(folder).values()}
    assert not any("plot" in name for name in content(folder / "set-aside"))


def test_a_manifest_reaches_nothing_outside_its_folder(tmp_path):
    put(tmp_path, "notes")
    names = dict.fromkeys(["../notes", str(tmp_path / "notes")], "")
    Manifest(owner=RUN, files=names).write(tmp_path / "results" / MANIFEST)
    OwnSummaries(SummaryPaths(tmp_path / "results"), RUN).clear()
    assert mine(tmp_path) == {"notes"}


@pytest.mark.parametrize(
    "name",
    ["scores.csv", "stats.json", "figures/aggregate_iqm.png", "ledger.md", "logs/report.log"],
)
def test_a_first_run_is_refused_if_a_users_file_is_in_its_way(lab, name):
    put(lab.results, *BESIDE)
    require_room(lab.study())
    put(lab.results, name)
    with pytest.raises(UserError, match=f"did not write: {lab.results / name}. Move"):
        require_room(lab.study())


@pytest.mark.slow
def test_a_study_keeps_a_users_files_through_all_that_snakemake_deletes(lab):
    lab.write_dial({"a": {}}, seeds=[1])
    figure = "figures/aggregate_iqm.pdf"
    target = f"results/tiny/{figure}"
    put(lab.results, *BESIDE, figure)
    assert "did not write" in lab.run(target, "--delete-all-output", succeeds=False)
    assert content(lab.results).keys() == {*BESIDE, figure}
    (lab.results / figure).unlink()
    lab.run(target)
    drawn = (lab.results / figure).read_bytes()

    put(lab.results, figure)  # It must not pass for the finished one.
    assert "set-aside" in lab.run(target)
    assert (lab.results / figure).read_bytes() == drawn
    assert mine(lab.results) == {*BESIDE, "set-aside/figures/aggregate_iqm-1.pdf"}

    put(lab.results, "episodes.csv")
    lab.run(target, "--delete-all-output", "--dry-run")
    assert "episodes.csv" in mine(lab.results)
    lab.edit(question="Why?")
    remove_outdated_summaries(lab.study())
    assert not any(path.exists() for path in summary_files(lab.study()))
    assert mine(lab.results) >= {*BESIDE, "set-aside/episodes-1.csv"}
    put(lab.results, "ledger.md")
    lab.run("results/tiny/ledger.md", "--delete-all-output")
    assert "set-aside/ledger-1.md" in mine(lab.results)


@pytest.mark.parametrize("name", ["format-1/finished", "format-2/suite"])
def test_a_study_without_a_manifest_is_told_from_a_users_files(lab, name):
    with tarfile.open(Path(__file__).parents[1] / f"release/{name}.tar.xz") as archive:
        archive.extractall(lab.folder, filter="data")
    lab.write()  # Another protocol, with other figures.
    (lab.folder / "results" / Path(name).name).rename(lab.results)
    (lab.results / "registration.json").unlink(missing_ok=True)
    put(lab.results, *BESIDE, *(f"figures/own.{suffix}" for suffix in ("pdf", "svg", "png")))
    own, before = mine(lab.results), set(content(lab.results).values())
    require_room(lab.study())
    remove_outdated_summaries(lab.study())
    assert mine(lab.results) == own and before <= set(content(lab.results).values())
    left = {f"figures/{name}" for name in content(lab.results / "figures")}
    assert left <= own and not (lab.results / "report.html").exists()


def test_an_analysis_replaces_only_an_analysis_and_all_of_it(analysis, tmp_path):
    out, in_the_way = tmp_path / "out", ("report.html", "figures/aggregate_iqm.svg")
    put(out, *BESIDE, "figures/task_curves.pdf", *in_the_way)
    before = content(out)
    with pytest.raises(UserError, match=r"report\.html, .*iqm\.svg\. Move them, or choose"):
        analysis(out, figures=True)
    assert content(out) == before
    for name in in_the_way:
        (out / name).unlink()
    own = mine(out)
    analysis(out, figures=True)
    shutil.copytree(out, older := tmp_path / "older")
    (older / MANIFEST).unlink()
    for folder in (out, older):
        analysis(folder, gain=9)
        left = {name for name in content(folder) if not name.startswith("set-aside/")}
        assert left == {*own, "stats.json", MANIFEST}
        assert json.loads((folder / "stats.json").read_text())["arms"]["a"]["iqm"] == 10.5
    assert not (out / "set-aside").exists()


def test_analyses_studies_and_papers_keep_out_of_each_other(analysis, lab, tmp_path):
    analysis(lab.results)
    with pytest.raises(UserError, match="of `rltrials analyze`"):
        require_room(lab.study())
    analysis(tmp_path / "tiny")
    with pytest.raises(UserError, match="of `rltrials analyze`"):
        destination(lab.study(paper=tmp_path))
    analysis(tmp_path / "outer/paper")
    with pytest.raises(UserError, match="holds other results"):
        analysis(tmp_path / "outer")

    shutil.rmtree(lab.results)
    lab.study().freeze()
    (link := tmp_path / "link").symlink_to(lab.results)
    for out in (lab.results, link, lab.results / "exploratory", lab.results / "paper/a"):
        with pytest.raises(UserError, match="keeps its results"):
            analysis(out)
    analysis(lab.results / "my-analysis")


def test_a_starter_replaces_only_our_schema(tmp_path):
    schema = tmp_path / "plan.schema.json"
    put(tmp_path, schema.name)
    assert schema not in write_starter("a", "gymnasium", tmp_path)
    assert mine(tmp_path) == {schema.name}
    schema.unlink()
    assert all(schema in write_starter(name, "gymnasium", tmp_path) for name in "bc")
    (tmp_path / "d.yaml").symlink_to("unmounted/d.yaml")
    with pytest.raises(UserError, match="exists already"):
        write_starter("d", "gymnasium", tmp_path)


def test_a_copy_that_a_user_keeps_among_the_checkpoints_stays(tmp_path):
    run = RunPaths(tmp_path, "runs/a/1-0")
    put(run.checkpoints, "best.ckpt", "best/state", "2-good/state")
    for step in range(1, 5):
        with new_checkpoint(run, step, 0) as folder:
            (folder / "state").touch()
    assert checkpoint_steps(run) == 4
    remove_checkpoints(run)
    assert content(run.checkpoints).keys() == {"best.ckpt", "best/state", "2-good/state"}
