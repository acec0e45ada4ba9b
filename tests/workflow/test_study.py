"""A tiny study of the bundled game, through real Snakemake."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest

pytestmark = pytest.mark.slow

GAME = {
    "question": "Is <script> & co. text?",
    "environment": {"kind": "gameboy", "max_steps": 40},
    "learner": {
        "kind": "recurrent_ppo",
        "n_envs": 2,
        "n_steps": 16,
        "batch_size": 16,
        "n_epochs": 1,
    },
    "arms": {name: {"environment": {"observation": name}} for name in ("hybrid", "symbolic")},
    "budget": 100,
    "evaluation": {"episodes": 3, "actions": "sampled"},
    "hypotheses": [{"id": "H1", "arm": "symbolic", "beats": "random"}],
}
IMPORTER = f"""
module study:
    snakefile: "{Path(__file__).parents[2] / "Snakefile"}"
    config: {{"plan": "plan.yaml"}}

use rule * from study as study_*
"""


def touched(lab, before):
    return {name for name, age in lab.ages().items() if before.get(name) != age}


def check_outputs(lab, output):
    assert "trains for 128 steps" in output
    assert not re.search("Select jobs|Finished jobid|Using shell|Complete log", output)
    assert "too few seeds" in output
    assert "results/tiny/report.html" in output

    scores = lab.table("scores.csv")
    assert list(scores[0])[:4] == ["arm", "seed", "task", "step"]
    assert [(row["arm"], row["seed"], row["step"]) for row in scores] == [
        *((arm, seed, step) for arm in GAME["arms"] for seed in "12" for step in ("64", "128")),
        *(("random", seed, "0") for seed in "12"),
    ]
    (path,) = lab.run_folder("hybrid", 2).glob("evaluation-*.json")
    final = json.loads(path.read_text())["evaluations"][-1]
    episodes = [episode["metrics"] for episode in final["episodes"]]
    assert final["distinct_episodes"] == 3
    assert float(scores[3]["return"]) == pytest.approx(fmean(e["return"] for e in episodes))
    for episode in episodes:
        terms = [value for name, value in episode.items() if name.startswith("reward_")]
        assert episode["return"] == pytest.approx(sum(terms))
        assert episode["tiles"] > 1
    assert len({row["episode"] for row in lab.table("episodes.csv")}) == 3

    stats = lab.json("stats.json")
    finals = sorted(float(scores[row]["return"]) for row in (1, 3))
    assert (stats["format"], stats["registration"], stats["arms"]["hybrid"]["n"]) == (
        2,
        "exploratory",
        2,
    )
    assert stats["arms"]["hybrid"]["iqm"] == pytest.approx(fmean(finals))
    assert stats["arms"]["hybrid"]["rliable_ci"]["iqm"] == pytest.approx(finals)
    low, high = stats["arms"]["hybrid"]["iqm_ci"]
    assert low <= finals[0] and finals[1] <= high
    assert [(c["a"], c["verdict"]) for c in stats["comparisons"]] == [("symbolic", "too_few_seeds")]

    assert [(row["status"], row["steps"]) for row in lab.ledger()] == [("done", "128")] * 4
    assert [row["evaluation_steps"] for row in lab.ledger("evaluate")].count("240") == 4
    assert all(float(r["cpu_seconds"]) > 0 and int(r["peak_memory_mb"]) > 50 for r in lab.ledger())
    assert "rom_sha1" in (lab.results / "ledger.md").read_text()

    report = (lab.results / "report.html").read_text()
    assert "Is &lt;script&gt; &amp; co. text?" in report
    assert report.count("data:image/svg+xml") == len(list(lab.results.glob("figures/*.pdf"))) >= 4
    assert report.count("data:image/gif") == len(list(lab.results.glob("clips/*.gif"))) == 3
    assert "rltrials run plan.yaml" in report
    assert sorted(row["arm"] for row in lab.ledger("replay")) == ["hybrid", "random", "symbolic"]
    assert "| Whole study | 14 |" in (lab.results / "ledger.md").read_text()
    assert "Whole study</div></th><td>14</td>" in report
    assert "The results are exploratory." in report  # In a figure's caption.


def check_snakemakes_report(lab):
    """Through a module, which must find the captions beside our rules and not its own."""
    (lab.folder / "importer.smk").write_text(IMPORTER)
    lab.call([sys.executable, "-m", "snakemake", "-s", "importer.smk", "--report", "all.html"])
    page = (lab.folder / "all.html").read_text()
    for category in ("Report", "Scores", "Behaviour", "Training", "Data"):
        assert f'"{category}": {{"Other": ["results/tiny/' in page
    for caption in ("Interquartile mean (IQM)", "gained each flag", "One row for each attempt"):
        assert caption in page
    assert "system-message" not in page, "a caption is not valid reStructuredText"


def test_a_study_runs_and_then_redoes_only_what_is_new(new_lab):
    lab = new_lab("a path with spaces")
    lab.write(**GAME)
    check_outputs(lab, lab.run())

    before = lab.ages()
    assert "Nothing to be done" in lab.run()
    assert not touched(lab, before)
    check_snakemakes_report(lab)

    figure = lab.results / "figures/aggregate_iqm.pdf"
    drawn = figure.read_bytes()
    figure.unlink()
    lab.run("results/tiny/figures/aggregate_iqm.pdf")
    remade = {name for name in touched(lab, before) if not name.startswith((".", "logs"))}
    assert remade == {f"figures/aggregate_iqm.{suffix}" for suffix in ("pdf", "svg", "png")}
    assert figure.read_bytes() == drawn

    (lab.results / "report.html").unlink()
    lab.run("--config", "rom=absent.gb")
    assert (lab.results / "report.html").exists()
    assert len(lab.table("ledger.csv")) == 14

    # Snakemake's own memory is not needed to see what is new, or what is gone.
    two_seeds = lab.table("scores.csv")
    shutil.rmtree(lab.folder / ".snakemake")
    lab.edit(seeds=[3, 2, 1], learner={"gamma": 0.99})
    lab.scores()
    assert [row["seed"] for row in lab.ledger()[4:]] == ["3", "3"]
    assert [row for row in lab.table("scores.csv") if row["seed"] != "3"] == two_seeds
    shutil.rmtree(lab.folder / ".snakemake")
    lab.edit(seeds=[1, 2])
    lab.run("results/tiny/stats.json")
    assert lab.json("stats.json")["arms"]["hybrid"]["n"] == 2

    elsewhere = new_lab()
    elsewhere.write(**GAME | {"seeds": [2], "arms": {"symbolic": GAME["arms"]["symbolic"]}})
    elsewhere.scores()
    same = [row for row in two_seeds if row["seed"] == "2" and row["arm"] != "hybrid"]
    assert elsewhere.table("scores.csv") == same


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("budgte: 5", "budgte"),
        ("budget: 1\nbudget: 2", "line 2"),
        ("environment: {id: CartPol-v1}", "CartPol-v1"),
        ("device: cuda", "device: cuda"),
    ],
)
def test_a_bad_plan_stops_before_any_job(lab, monkeypatch, text, named):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (lab.folder / "overlay.yaml").write_text(text)
    assert named in lab.run(overlays=["overlay.yaml"], succeeds=False)
    assert not lab.ages()


def test_every_use_of_a_repeated_flag_counts_and_our_profile_stays(lab):
    (lab.folder / "profiles/default").mkdir(parents=True)
    (lab.folder / "profiles/default/config.yaml").write_text("scheduler: nonsense")
    output = lab.run("--config", "budget=64", "--dry-run", "--config", "seeds=[7]")
    assert "1 seed(s), 64 steps" in output
    assert "nonsense" in lab.run("--workflow-profile", "profiles/default", succeeds=False)


def test_building_the_dag_imports_no_torch(lab):
    lab.write(**GAME)
    _, *command = lab.command("--dry-run")
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *command],
        cwd=lab.folder,
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    modules = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "rltrials.study.grid" in modules
    assert not modules & {"torch", "pyboy", "matplotlib", "scipy"}


def test_local_jobs_get_a_gpu_each(lab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    lab.write_one_run(seeds=[1, 2], device="cpu", resources={"train": {"gpu": 1}})
    targets = [
        lab.run_folder(seed=seed).relative_to(lab.folder) / "trained.json" for seed in (1, 2)
    ]
    lab.run(*targets, "--cores", "2", "--resources", "gpu=2")
    records = [lab.json(path) for path in lab.results.glob("runs/*/*/attempts/train-1.json")]
    assert {record["visible_gpus"] for record in records} == {"3", "5"}
    assert all(row["gpu_seconds"] == row["wall_seconds"] for row in lab.ledger())


def test_no_job_trains_on_the_cpu_in_place_of_its_gpu(lab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    lab.write_one_run()
    assert "finds no such device" in lab.run("--resources", "gpu=1", succeeds=False)
    assert [(row["status"], row["steps"]) for row in lab.ledger()] == [("failed", "0")]


def test_a_printed_command_can_be_run_by_hand(lab):
    lab.write_one_run(learner={"kind": "reinforce", "n_steps": 32})
    trained = lab.run_folder() / "trained.json"
    output = lab.run(trained.relative_to(lab.folder), "--printshellcmds")
    (command,) = re.findall(r"Shell command: (.* train .*)", output)
    shutil.rmtree(lab.run_folder())
    subprocess.run(
        command,
        shell=True,
        cwd=lab.folder,
        env={"PATH": "/usr/bin:/bin"}
        | {key: value for key, value in os.environ.items() if key == "PYTHONPATH"},
        check=True,
    )
    assert json.loads(trained.read_text())["snapshots"] == [64, 128]
