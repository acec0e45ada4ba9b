"""The other profiles: on a real Grid Engine, and on scripts that stand in for PBS and LSF."""

import os
import shutil
from pathlib import Path

import pytest

from rltrials.storage.attempts import Attempt, read_attempts

pytestmark = pytest.mark.slow

PROFILES = Path(__file__).parents[2] / "profiles"
SCRIPT = """
import os, sys, time
while os.path.exists(os.environ["HOLD"]):
    time.sleep(0.05)
seen = os.environ["CUDA_VISIBLE_DEVICES"]
score = float(os.environ["GAIN"]) * int(sys.argv[1]) + ("HF_TOKEN" in os.environ)
open("log.csv", "w").write(f"step,score\\n2,{score}\\n")
open("gpus.txt", "w").write(seen)
"""
GPU = {"gpu": 1, "mem_mb": 300, "runtime": 1, "partition": "accelerated"}


def through(profile, *flags):
    polls = ("--seconds-between-status-checks", 1)
    return ("results/tiny/scores.csv", "--profile", PROFILES / profile, *polls, *flags)


def test_a_study_runs_on_grid_engine_which_exports_nothing_and_names_no_gpu(
    lab, needs, start_cluster, programs, tmp_path
):
    needs(shutil.which("sge_qmaster") and os.geteuid() == 0, "root and Grid Engine")
    programs(**{"nvidia-smi": 'case "$*" in *=name*) echo Fake;; *) echo 0; echo 1;; esac'})
    os.environ.update(HOLD=str(tmp_path / "hold"), GAIN="10", HF_TOKEN="hf_" + "k3Q" * 11)
    (tmp_path / "hold").touch()
    (lab.folder / "train.py").write_text(SCRIPT)
    learner = {"kind": "command", "run": "python {plan}/train.py {seed} {budget}"}
    learner["scores"] = {"files": "log.csv", "key": "score", "final": "last"}
    lab.plan = {"study": "tiny", "learner": learner, "suite": ["t"], "arms": {"a": {}}}
    train = {key: value for key, value in GPU.items() if key != "gpu"} | {"runtime": 9}
    lab.edit(seeds=[1, 2, 3, 4], budget=2, snapshots=1, resources={"train": train})
    with start_cluster("sge_cluster.sh"):
        workflow = lab.start(*through("sge", "--jobs", 2, "--resources", "gpu=2"))
        begun = lambda: sorted(lab.results.glob("attempts/runs/a/*/train-1.json"))  # noqa: E731
        lab.wait_for(lambda: len(begun()) == 2)
        assert {Attempt.read(file).visible_gpus for file in begun()} == {"0", "1"}
        asked = lab.call([*lab.prefix, "qstat", "-j", "1"])
        for wanted in ("gpu=1", "h_rt=540", "mem_free=300M", "accelerated"):
            assert wanted in asked
        (variables,) = lab.folder.glob(".snakemake/tmp.*/variables.sh")
        assert "hf_k3Q" not in variables.read_text()
        lab.call([*lab.prefix, "qdel", "1"])
        lab.wait_for(lambda: "killed" in {it.status for it in read_attempts(lab.grid().paths)})
        (tmp_path / "hold").unlink()
        assert workflow.wait() == 0, (lab.folder / "started.log").read_text()
    assert [float(row["return"]) for row in lab.table("scores.csv")] == [10, 20, 30, 40]
    assert sorted(row["status"] for row in lab.ledger()) == [*["done"] * 4, "killed"]
    for attempt in read_attempts(lab.grid().paths):
        if attempt.job == "train" and attempt.finished:
            seen = (lab.results / attempt.run / "work/output/gpus.txt").read_text()
            assert (attempt.device, attempt.gpus, attempt.visible_gpus) == ("cuda", 1, seen)


@pytest.fixture
def stand_in(lab, for_cluster, programs, tmp_path):
    """Submits a job by running it at once, with no variables. The first is short of time."""
    lab.write_walkers({"a": {}}, seeds=[1], device="cpu", resources={"train": GPU})
    lab.edit(resources={"train": {"account": "lab"}})
    clock = f'mkdir "$0.once" && exec echo 0; exec {shutil.which("date")} "$@"'
    submit = f"""echo "$@" >> {tmp_path}/asked; job=$(wc -l < {tmp_path}/asked)
    for last; do :; done
    env -i PATH="${{0%/*}}:/usr/bin:/bin" CUDA_VISIBLE_DEVICES=5 sh -c "$last" > "$0.log" 2>&1 \\
        && echo $job DONE >> {tmp_path}/states || echo $job EXIT >> {tmp_path}/states"""
    (tmp_path / "lsbatch/site/configdir").mkdir(parents=True)
    (tmp_path / "lsbatch/site/configdir/lsb.params").write_text("DEFAULT_QUEUE = normal\n")
    programs(
        date=clock,
        qsub=f"{submit}; echo $job.server",
        qstat="",
        bsub=f'{submit}; echo "Job <$job> is submitted."',
        bjobs=f"cat {tmp_path}/states",
        badmin=f"echo; echo MBD; echo LSB_SHAREDIR = {tmp_path}; echo LSF_CONFDIR = {tmp_path}",
        lsclusters="echo CLUSTER_NAME; echo site",
    )
    return tmp_path / "asked"


@pytest.mark.parametrize(
    ("profile", "request_"),
    [
        ("pbs", "-l walltime=60 -l select=1:ncpus=1:mem=300mb:ngpus=1 -q accelerated -A lab "),
        (
            "lsf",
            "-P lab -q accelerated -W 1 -n 1 -R rusage[mem=300.0] -R span[hosts=1] -gpu num=1:",
        ),
    ],
)
def test_a_run_that_leaves_before_its_time_limit_goes_on_at_no_cost_in_retries(
    lab, stand_in, profile, request_
):
    lab.run(*through(profile, "--retries", 0))
    first, second, evaluation = stand_in.read_text().splitlines()
    assert request_ in first and request_ in second
    assert "gpu" not in evaluation.partition("snakemake --snakefile")[0].replace(
        str(lab.folder), ""
    )
    attempts = read_attempts(lab.grid().paths)
    seen = [(it.status, it.visible_gpus) for it in attempts]
    assert seen == [("requeued", "5"), ("done", "5"), ("done", None)]
    assert sum(it.steps for it in attempts) == lab.plan["budget"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--shared-fs-usage", "none"), "no shared file system"),
        (("--config", "resources={train: {gres: 'gpu:1'}}"), "Only SLURM has a `gres`"),
        (("--config", "resources={train: {gpu_model: a100}}"), "no common way"),
    ],
)
def test_what_a_cluster_cannot_do_is_refused_before_any_job(lab, stand_in, flags, message):
    assert message in lab.run(*through("pbs", *flags), succeeds=False)
    assert not stand_in.exists() and not lab.results.exists()
