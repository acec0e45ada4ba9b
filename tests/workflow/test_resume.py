"""However a study is stopped, the same command goes on to the same result."""

import os
import runpy
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from rltrials.storage.attempts import read_attempts

pytestmark = pytest.mark.slow

BUDGET = 4096
PLAN = {"budget": BUDGET, "resources": {"checkpoint_seconds": 0.1}}
DIES_AFTER_EVALUATING = """
import atexit, os, sys
if sys.argv[1:2] == ["evaluate"]:
    atexit.register(os.kill, os.getpid(), 9)
"""


def outcome(lab):
    files = [lab.results / "scores.csv", lab.run_folder() / "curve.jsonl"]
    files += sorted((lab.run_folder() / f"snapshots/{BUDGET}").iterdir())
    return {file.name: file.read_bytes() for file in files}


@pytest.fixture(scope="module")
def undisturbed(new_lab):
    lab = new_lab()
    lab.write_one_run(**PLAN)
    lab.scores()
    return outcome(lab)


@pytest.fixture
def training(lab):
    """The workflow's process, once its one run has two checkpoints."""
    lab.write_one_run(**PLAN)
    process = lab.start("results/tiny/scores.csv")
    lab.wait_for_checkpoints(2)
    return process


def test_a_kill_and_a_truncated_checkpoint(lab, training, undisturbed):
    lab.kill()
    lab.run("results/tiny/ledger.csv")
    assert [row["status"] for row in lab.ledger()] == ["killed"]
    assert "waiting" in lab.cli("status", "plan.yaml")

    *_, older, newest = sorted(
        lab.run_folder().glob("checkpoints/*.ckpt"), key=lambda p: int(p.stem)
    )
    looked = lab.cli("evaluate", "plan.yaml", "--arm", "slow", "--seed", "1", "--step", newest.stem)
    assert f"At step {int(newest.stem):,}" in looked
    newest.write_bytes(newest.read_bytes()[:-100])
    lab.scores()
    assert outcome(lab) == undisturbed
    assert [row["status"] for row in lab.ledger()] == ["killed", "done"]
    assert int(lab.ledger()[1]["steps"]) == BUDGET - int(older.stem)
    assert f"{newest.name} is damaged" in (lab.results / "ledger.md").read_text()
    kept = {path.name for path in (lab.run_folder() / "checkpoints").iterdir()}
    assert kept == {f"{BUDGET}", f"{BUDGET}.ckpt"}

    rows = lab.table("ledger.csv")
    shutil.rmtree(lab.results / "runs")
    lab.run("results/tiny/ledger.csv")
    assert lab.table("ledger.csv") == rows


def test_ctrl_c_loses_no_step(lab, training, undisturbed):
    os.killpg(training.pid, signal.SIGINT)
    training.wait()
    lab.scores()
    assert outcome(lab) == undisturbed
    assert [row["status"] for row in lab.ledger()] == ["interrupted", "done"]
    assert sum(int(row["steps"]) for row in lab.ledger()) == BUDGET


def test_a_second_workflow_and_a_killed_controller(lab, training, undisturbed):
    os.killpg(training.pid, signal.SIGSTOP)
    assert f"Another workflow (process {training.pid}" in lab.run(succeeds=False)
    assert "1 running" in lab.cli("status", "plan.yaml")

    # The training job outlives its controller, and the next workflow must wait for it.
    training.kill()
    second = lab.start("results/tiny/scores.csv")
    lab.wait_for(lambda: "waiting for another process" in (lab.folder / "started.log").read_text())
    os.killpg(training.pid, signal.SIGCONT)
    assert second.wait() == 0
    assert outcome(lab) == undisturbed
    assert [(row["status"], int(row["steps"])) for row in lab.ledger()] == [("done", BUDGET)]


@pytest.fixture
def small_disk(lab, needs):
    disk = lab.folder / "results"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]
    needs(subprocess.call(mount, stderr=subprocess.DEVNULL) == 0, "root, to mount a small disk")
    yield disk
    lab.kill()
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk(lab, small_disk, training, undisturbed):
    os.killpg(training.pid, signal.SIGSTOP)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(9 << 20))
    os.killpg(training.pid, signal.SIGCONT)
    assert training.wait() != 0
    assert "The disk is full" in (lab.folder / "started.log").read_text()
    assert "The disk is full" in lab.run(succeeds=False)
    assert read_attempts(lab.grid().paths)[0].error.startswith("The disk is full")

    (small_disk / "filler").unlink()
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert "results/tiny is read-only" in lab.run(succeeds=False)
    subprocess.run(["mount", "-o", "remount,rw", small_disk], check=True)
    lab.scores()
    assert outcome(lab) == undisturbed
    assert int(lab.ledger()[-1]["steps"]) < BUDGET


def test_one_failed_seed_stops_the_analysis_and_no_other_seed(lab):
    lab.write_one_run(seeds=[1, 2])
    (lab.run_folder(seed=1) / "curve.jsonl").mkdir(parents=True)
    output = lab.run("--cores", "1", succeeds=False)
    assert f"{lab.run_folder(seed=1).name} (train, attempt 2) failed. IsADirectoryError" in output
    assert {row["seed"]: row["status"] for row in lab.ledger()} == {"1": "failed", "2": "done"}
    assert not (lab.results / "scores.csv").exists()
    status = lab.cli("status", "plan.yaml")
    assert "1 done, 1 failed" in status
    # The first attempt was that of their batch.
    assert "Traceback" in (lab.run_folder(seed=1) / "attempts/train-2.log").read_text()
    assert f"{lab.run_folder(seed=1).name}/attempts/train-2.log" in status


def test_a_job_that_is_repeated_after_its_work_was_done_redoes_none(lab):
    """As when the workflow is killed between a job's end and Snakemake's noticing it."""
    lab.write_one_run()
    lab.run(lab.run_folder().relative_to(lab.folder) / "trained.json")
    assert lab.scores("--forcerun", "train") == lab.scores("--forcerun", "train")
    assert [row["job"] for row in lab.table("ledger.csv")] == ["train", "evaluate"]


def test_an_evaluation_outlives_a_job_that_is_killed_just_after_writing_it(lab):
    lab.write_dial({"a": {}}, seeds=[1])
    with (lab.folder / "dial.py").open("a") as file:
        file.write(DIES_AFTER_EVALUATING)
    lab.run("results/tiny/scores.csv", succeeds=False)
    (evaluation,) = lab.run_folder("a").glob("evaluation-*.json")
    written = evaluation.stat().st_mtime_ns
    lab.scores()
    assert evaluation.stat().st_mtime_ns == written


def test_a_short_soak(tmp_path):
    soak = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/soak.py"))["soak"]
    size = {"seeds": [1], "stages": None, "hypotheses": [], "budget": 512}
    assert soak(tmp_path, kills=2, seed=0, size=size)["kills"] == 2
