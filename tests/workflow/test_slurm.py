"""The SLURM profile on a real cluster of two nodes."""

import json
import os
import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from rltrials.jobs.evaluate import evaluate
from rltrials.jobs.train import train
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.checkpoints import checkpoint_steps

pytestmark = pytest.mark.slow

PROFILE = Path(__file__).parents[2] / "profiles/slurm"
CGROUPS = Path("/sys/fs/cgroup/freezer")
THROUGH_SLURM = ("results/tiny/scores.csv", "--profile", PROFILE)
POLL_OFTEN = ("--slurm-init-seconds-before-status-checks", 2, "--seconds-between-status-checks", 1)


@pytest.fixture
def on_cluster(needs, start_cluster):
    programs = all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged", "ip")))
    needs(programs and os.geteuid() == 0 and CGROUPS.exists(), "root, SLURM and cgroup v1")
    needs(not Path("/etc/slurm/slurm.conf").exists(), "a machine with no SLURM set-up of its own")
    cgroups_before = set(CGROUPS.glob("slurm*"))
    with start_cluster("slurm_cluster.sh"):
        yield
    for root in set(CGROUPS.glob("slurm*")) - cgroups_before:
        for folder, _, _ in os.walk(root, topdown=False):
            with suppress(OSError):  # That of another test's cluster is in use.
                Path(folder).rmdir()


def records(lab):
    paths = sorted(lab.results.glob("*/*/*/attempts/*.json"))
    return {f"{path.parts[-4]} {path.stem}": json.loads(path.read_text()) for path in paths}


def test_a_run_survives_a_cancel_a_preemption_and_a_lost_node(
    lab, on_cluster, new_lab, tmp_path, monkeypatch
):
    train = {"gpu": 1, "gpu_model": "fake", "partition": "accelerated", "mem_mb": 900, "runtime": 9}
    resources = {"train": train, "evaluate": {"gres": "gpu:fake:1"}, "checkpoint_seconds": 0.1}
    # Seconds of training, so that a slow `paused` still finds the run unfinished.
    plan = {"budget": 32768, "baselines": ["random"]}
    lab.write_one_run(**plan, device="cpu", resources=resources)
    paths = lab.run_paths()
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "500")  # The controller's memory binds no job.
    # The cancel takes the one retry.
    workflow = lab.start(*THROUGH_SLURM, *POLL_OFTEN, "--retries", 1)

    def paused(number):
        """That attempt, held still once it has saved some work of its own."""
        file = paths.attempt("train", number)
        lab.wait_for(file.exists)
        before = checkpoint_steps(paths)
        lab.wait_for(lambda: checkpoint_steps(paths) > before)
        attempt = Attempt.read(file)
        node = ["nsenter", "--target", (tmp_path / f"{attempt.host}.pid").read_text().strip()]
        inside = f"--pid=/proc/{node[-1]}/ns/pid_for_children"
        lab.call([*lab.prefix, *node, inside, "sh", "-c", f"kill -STOP {attempt.process}"])
        return attempt

    job = paused(1).slurm_job
    allocation = lab.call([*lab.prefix, "scontrol", "show", "job", job])
    lab.call([*lab.prefix, "scancel", job])
    for wanted in ("Partition=accelerated", "mem=900M", "TimeLimit=00:09:00", "gpu:fake:1"):
        assert wanted in allocation
    # Jobs that are yet to start must not see this.
    lab.edit(budget=64)
    urgent = ["sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true"]
    lab.call([*lab.prefix, *urgent, "--nodelist", (preempted := paused(2)).host])
    lost = paused(3)
    assert "PREEMPTED" in lab.call([*lab.prefix, "scontrol", "show", "job", preempted.slurm_job])
    node = (tmp_path / f"{lost.host}.pid").read_text().strip()
    lab.call([*lab.prefix, "sh", "-c", f"kill -KILL {node}"])
    assert workflow.wait() == 0, (lab.folder / "started.log").read_text()

    seen = records(lab)
    assert [row["status"] for row in lab.ledger()] == ["killed", "killed", "killed", "done"]
    assert sum(int(row["steps"]) for row in lab.ledger()) >= plan["budget"]
    assert seen["slow train-4"]["host"] != lost.host
    assert seen["slow train-4"]["first_step"] > seen["slow train-2"]["first_step"] > 0
    assert {seen[name]["visible_gpus"] for name in ("slow train-2", "slow evaluate-1")} <= {
        "0",
        "1",
    }
    assert seen["random evaluate-1"]["gpus"] == 0
    local = new_lab()
    local.write_one_run(**plan)
    assert (lab.results / "scores.csv").read_text() == local.scores()


def test_each_stage_is_submitted_after_the_look_before_it(lab, on_cluster):
    lab.write_two_stages()
    lab.edit(resources={stage: {"mem_mb": 200} for stage in ("train", "evaluate")})
    share = ("--config", "resources={train: {gpu: 0.5}}")
    assert "a cluster hands out whole" in lab.run(*THROUGH_SLURM, *share, succeeds=False)
    study = lab.study()
    for run in study.looks.runs(1)[1:]:  # A job on SLURM costs seconds, and one run shows as much.
        train(study, run.name, 1, 0)
        evaluate(study, run.name, 1, 0)
    lab.run(*THROUGH_SLURM, *POLL_OFTEN)
    looks = lab.study().looks
    assert [look.decisions[0].status for look in looks.taken()] == ["open", "decided"]
    attempts = read_attempts(lab.grid().paths)
    assert len({attempt.slurm_job for attempt in attempts} - {None}) == 3 * 2
    first_look = looks.file(1).stat().st_mtime
    assert all((attempt.started > first_look) == (attempt.seed == 4) for attempt in attempts)


def test_a_batch_is_one_allocation_and_its_crash_costs_the_others_no_retry(lab, on_cluster):
    resources = {"train": {"mem_mb": 200, "seeds_per_job": 3}}
    resources["evaluate"] = {"mem_mb": 200, "seeds_per_job": 3}
    lab.write_walkers(
        {"a": {"faults": {"seed1": "segfault"}}}, seeds=[1, 2, 3], resources=resources
    )
    assert "SIGSEGV" in lab.run(*THROUGH_SLURM, *POLL_OFTEN, "--retries", 0, succeeds=False)
    jobs = defaultdict(list)
    for attempt in read_attempts(lab.grid().paths):
        jobs[attempt.slurm_job].append((attempt.job, attempt.seed, attempt.status))
    assert sorted(map(sorted, jobs.values())) == [
        [("evaluate", 2, "done"), ("evaluate", 3, "done")],
        [("train", 1, "failed")],
        [("train", seed, "interrupted") for seed in (1, 2, 3)],
        [("train", 2, "done"), ("train", 3, "done")],
    ]
    assert "mem=220M" in lab.call([*lab.prefix, "scontrol", "show", "job", min(jobs, key=int)])


def test_short_runs_go_in_batches_within_the_limit_and_one_requeue_touches_no_other(
    lab, on_cluster, new_lab, programs
):
    """`RUNS=300 pytest` takes it to full size."""
    seeds = list(range(int(os.environ.get("RUNS", 12)) // 2))
    # Limits need SLURM's database, so a script refuses in its words. Another has time run out.
    programs(
        sbatch=f"""[ $(squeue -h | wc -l) -lt 2 ] && exec {shutil.which("sbatch")} "$@"
        echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2; exit 1""",
        squeue=f'''xargs -0 < /proc/$PPID/cmdline | grep -q "train runs/a/" &&
            mkdir "$0.once" && exec echo 0:01
        exec {shutil.which("squeue")} "$@"''',
    )
    arms = {"a": {}, "b": {"kind": "dial:Guess"}}
    stages = {"train": {"gpu": 1, "mem_mb": 900}, "evaluate": {"mem_mb": 200}}
    lab.write_walkers(arms, seeds=seeds, device="cpu", resources=stages)
    assert "already go in batches" in lab.run(
        *THROUGH_SLURM, "--slurm-array-jobs", "train", succeeds=False
    )
    output = lab.run(*THROUGH_SLURM, *POLL_OFTEN, "--jobs", 4, "--retries", 0)
    assert "accepts no more of your jobs" in output
    jobs = defaultdict(list)
    for attempt in read_attempts(lab.grid().paths):
        jobs[attempt.slurm_job].append(attempt)
        wanted = [(1, "0"), (1, "1")] if attempt.job == "train" else [(0, None)]
        assert (attempt.gpus, attempt.visible_gpus) in wanted
    assert len(jobs) <= max(8, len(seeds) // 5)
    (requeued,) = (own for own in jobs.values() if {it.status for it in own} != {"done"})
    half = len(requeued) // 2
    assert [it.status for it in requeued] == ["requeued"] * half + ["done"] * half
    assert sum(map(len, jobs.values())) == 4 * len(seeds) + half
    local = new_lab()
    local.write_walkers(arms, seeds=seeds)
    assert (lab.results / "scores.csv").read_text() == local.scores()
