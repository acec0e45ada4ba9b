"""One job may take several runs, and no run can tell."""

import itertools
import os
import shutil
import signal
import sys
import time
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rltrials import Batching, UserError
from rltrials.jobs.train import train
from rltrials.plan.resources import Stage
from rltrials.storage.attempts import read_attempts
from rltrials.storage.checkpoints import checkpoint_steps
from rltrials.storage.curves import read_curve
from rltrials.study.batches import Room
from rltrials.workflow.preflight import check_components

EVERY_STEP = {"checkpoint_seconds": 0}


@pytest.fixture(autouse=True)
def own_signal_handlers():
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


def results(study):
    """By run, its curve, its snapshots and why it failed."""
    return {
        run.key: (
            str(read_curve(run.paths.curve)),
            {it.parent.name: it.read_bytes() for it in run.paths.snapshots.glob("[!.]*/*")},
            study.grid.failure(run),
        )
        for run in (*study.grid.runs.values(), *study.grid.trials.values())
        if run.paths.curve.exists()
    }


def train_all(study):
    first, *others = study.grid.runs
    train(study, first, 1, 0, *others)


def train_until_killed(study, names, renames):
    """SIGKILL comes just before that many files have been put into place."""
    if not (child := os.fork()):
        count, rename = itertools.count(1), os.replace

        def rename_or_die(*paths):
            if next(count) == renames:
                os.kill(os.getpid(), signal.SIGKILL)
            rename(*paths)

        try:
            os.replace, os.fsync = rename_or_die, lambda _: None
            train(study, names[0], 1, 0, *names[1:])
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -signal.SIGKILL)


@pytest.fixture(scope="module")
def one_by_one(new_lab):
    """Six runs with two budgets, of which one diverges, and what each gives alone."""
    lab = new_lab()
    arms = {"a": {"faults": {"seed2": "nan"}}, "b": {"drift": 1}}
    lab.write_walkers(arms, seeds=[1, 2, 3], budget=4, resources=EVERY_STEP)
    lab.edit(arms={"b": {"budget": 6}})
    study = lab.study()
    for name in study.grid.runs:
        train_until_killed(study, [name], 0)
    return lab, results(study)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can fork this process.")
@settings(max_examples=12)
@given(
    killed=st.lists(
        st.tuples(st.sets(st.integers(0, 5), min_size=1), st.integers(1, 120)), max_size=3
    ),
    split=st.lists(st.integers(0, 2), min_size=6, max_size=6),
)
def test_any_split_and_any_kill_give_each_seed_the_same_result(one_by_one, killed, split):
    lab, expected = one_by_one
    shutil.rmtree(lab.results)
    study = lab.study()
    names = list(study.grid.runs)
    for members, renames in killed:
        train_until_killed(study, [names[index] for index in members], renames)
    for part in set(split):
        train_until_killed(
            study, [n for n, own in zip(names, split, strict=True) if own == part], 0
        )
    assert results(study) == expected and len(expected) == 6
    assert all(run.paths.trained.exists() for run in study.grid.runs.values())
    steps = Counter()
    for attempt in read_attempts(study.paths):
        steps[attempt.run] += attempt.steps
    assert all(steps[name] >= study.run(name).arm.steps for name in names)


def test_each_run_has_its_own_log_and_its_share_of_the_time(lab):
    arms = {"a": {"faults": {"seed2": "error"}}, "b": {"shape": 2}}
    lab.write_walkers(arms, seeds=[1, 2, 3], budget=2000)
    study, cpu, wall = lab.study(), sum(os.times()[:4]), time.monotonic()
    with pytest.raises(UserError, match=r"runs/a/2-\w+ \(train\): KeyError"):
        train_all(study)
    cpu, wall = sum(os.times()[:4]) - cpu, time.monotonic() - wall
    attempts = sorted(read_attempts(study.paths), key=lambda attempt: attempt.seed)
    assert [(it.arm, it.batch, it.status) for it in attempts] == [
        ("a", 3, status) for status in ("done", "failed", "done")
    ]
    assert 0 < sum(it.cpu_seconds for it in attempts) <= cpu + 0.02
    assert 0 < sum(it.wall_seconds for it in attempts) <= wall + 0.02
    logs = [(lab.results / it.log).read_text() for it in attempts]
    assert all("a seed 1, a seed 2, a seed 3" in log for log in logs)
    assert ["the walker fell" in log for log in logs] == [False, True, False]
    assert [run.seed for run in study.grid.runs.values() if run.paths.trained.exists()] == [1, 3]


def test_a_longer_budget_goes_on_in_a_batch_with_a_new_seed(lab, new_lab):
    lab.write_walkers({"a": {}}, snapshots=1)
    train_all(lab.study())
    lab.edit(budget=9, seeds=[1, 2, 3])
    train_all(study := lab.study())
    longer = [it for it in read_attempts(study.paths) if it.run in study.grid.runs]
    assert sorted((it.seed, it.steps, it.batch) for it in longer) == [
        (1, 3, 3),
        (2, 3, 3),
        (3, 9, 3),
    ]
    (fresh := new_lab()).write_walkers({"a": {}}, snapshots=1, budget=9, seeds=[1, 2, 3])
    train_all(straight := fresh.study())
    assert results(study) == results(straight)


@pytest.mark.slow
def test_a_seed_that_fails_in_any_way_takes_no_other_with_it(lab):
    faults = {"seed1": "error", "seed2": "nan", "seed5": "segfault", "seed8": "unowned"}
    lab.write_walkers({"a": {"faults": faults}}, seeds=list(range(1, 9)), resources=EVERY_STEP)
    output = lab.run("results/tiny/scores.csv", "--cores", 2, succeeds=False)
    assert all(cause in output for cause in ("the walker fell", "SIGSEGV", "nobody knows whose"))
    rows = lab.ledger()
    assert {row["batch"] for row in rows if row["attempt"] == "1"} == {"4"}
    assert {int(row["seed"]): row["status"] for row in rows} == {
        **dict.fromkeys((1, 5, 8), "failed"),
        2: "diverged",
        **dict.fromkeys((3, 4, 6, 7), "done"),
    }
    assert sum(row["status"] == "failed" for row in rows) == 3
    assert {int(row["seed"]) for row in lab.ledger("evaluate")} == {3, 4, 6, 7}


@pytest.mark.slow
def test_a_target_and_a_new_seed_train_alone_and_warm_starts_wait(lab):
    lab.write_walkers({"a": {}, "b": {"drift": 10}}, seeds=[1, 2, 3])
    lab.edit(arms={"b": {"start_from": "a"}})
    lab.run(lab.run_paths("a", 2).trained.relative_to(lab.folder), "--cores", 1)
    lab.scores("--cores", 1)
    lab.edit(seeds=[1, 2, 3, 4])
    lab.scores("--cores", 1)
    assert sorted((row["arm"], row["seed"], row["batch"]) for row in lab.ledger()) == [
        *(("a", "1", "3"), ("a", "2", "1"), ("a", "3", "3"), ("a", "4", "1")),
        *(("b", "1", "2"), ("b", "2", "3"), ("b", "3", "2"), ("b", "4", "1")),
    ]
    for seed in (1, 2, 3, 4):  # Both arms draw the same steps.
        cold, warm = (read_curve(lab.run_paths(arm, seed).curve)[-1]["loss"] for arm in "ab")
        assert warm == pytest.approx(2 * cold + 60)
    assert len(lab.ledger("evaluate")) == 8


@pytest.mark.slow
def test_tuning_and_stages_give_the_same_in_batches(lab, new_lab, play_out):
    alone = new_lab()
    for each in (lab, alone):
        claim = {"id": "H1", "arm": "b", "non_inferior_to": "a", "margin": 50}
        arms = {"a": {}, "b": {"shape": 2}}
        each.write_walkers(arms, seeds=[1, 2, 3, 4], stages=3, hypotheses=[claim])
        tuning = {"trials": 4, "parallel": 2, "budget": 2, "episodes": 1}
        tuning["space"] = {"drift": {"low": 0.0, "high": 1.0}}
        each.edit(tuning=tuning)
    lab.scores("--cores", 1)
    (expected := alone.study()).freeze()
    assert results(lab.study()) == results(play_out(expected))
    assert all(int(row["batch"]) > 1 for row in lab.ledger("trial"))
    assert all(int(row["batch"]) >= 3 for row in lab.ledger() if row["seed"] != "4")
    assert len(lab.ledger()) == 8


@pytest.mark.slow
def test_the_runs_of_a_suite_fill_the_gpus_and_share_their_time(
    lab, new_lab, play_out, monkeypatch
):
    alone = new_lab()
    suite = {f"gain{n}": {"environment": {"options": {"gain": n}}} for n in (1, 2)}
    for each in (lab, alone):
        each.write_walkers({"a": {}}, seeds=[1, 2, 3], suite=suite, device="cpu")
    lab.edit(resources={"train": {"gpu": 1, "mem_mb": 100}})
    (expected := alone.study()).freeze()
    play_out(expected)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    targets = [run.paths.trained.relative_to(lab.folder) for run in lab.grid().runs.values()]
    lab.run(*targets, "--cores", 6, "--resources", "gpu=2")
    assert results(lab.study()) == results(expected)
    attempts = read_attempts(lab.grid().paths)
    assert Counter((it.visible_gpus, it.batch) for it in attempts) == {("3", 3): 3, ("5", 3): 3}
    assert all(it.gpu_seconds == it.wall_seconds for it in attempts)


@pytest.mark.slow
def test_a_killed_batch_resumes_whole(lab):
    keys = {"seeds": [1, 2, 3, 4], "resources": EVERY_STEP, "ignore_files": ["hold"]}
    lab.write_walkers({"a": {}}, **keys)
    (hold := lab.folder / "hold").touch()
    runs = lab.grid().runs.values()
    workflow = lab.start(*(it.paths.trained.relative_to(lab.folder) for it in runs), "--cores", 1)
    lab.wait_for(lambda: all(checkpoint_steps(run.paths) == 2 for run in runs))
    os.kill(read_attempts(lab.grid().paths)[0].process, signal.SIGKILL)
    hold.unlink()
    assert workflow.wait() == 0
    assert Counter((it.status, it.batch, it.steps) for it in read_attempts(lab.grid().paths)) == {
        ("interrupted", 4, 2): 4,
        ("done", 4, 4): 4,
    }


@pytest.mark.slow
def test_ctrl_c_saves_every_run_of_a_batch_and_it_can_resume_as_one(lab):
    lab.write_walkers({"a": {"shape": 0}}, seeds=[1, 2, 3], budget=20, ignore_files=["hold"])
    (hold := lab.folder / "hold").touch()
    workflow = lab.start("results/tiny/scores.csv", "--cores", 1)
    paths = lab.grid().paths
    lab.wait_for(lambda: [it.steps for it in read_attempts(paths)] == [2, 2, 2])
    assert "3 running" in lab.cli("status", "plan.yaml")
    os.killpg(workflow.pid, signal.SIGINT)
    hold.unlink()
    assert workflow.wait() != 0
    lab.scores("--cores", 2)
    assert [row["status"] for row in lab.ledger()] == ["interrupted"] * 3 + ["done"] * 3
    assert sum(int(row["steps"]) for row in lab.ledger()) == 3 * 20
    assert {row["batch"] for row in lab.ledger()} == {"3"}  # Though there are two cores now.


@pytest.mark.slow
def test_any_learner_takes_its_seeds_in_turn_if_the_plan_says_so(lab):
    resources = {"train": {"seeds_per_job": 3}}
    lab.write_dial({"a": {"crashes": [2]}}, seeds=[1, 2, 3], resources=resources)
    output = lab.run("results/tiny/scores.csv", "--printshellcmds", succeeds=False)
    assert f"then {lab.run_paths('a', 2).name} then {lab.run_paths('a', 3).name}" in output
    assert [(row["status"], row["batch"]) for row in lab.ledger()] == [
        ("done", "1"),
        ("failed", "1"),
        ("done", "1"),
    ]


def test_a_wrong_answer_about_batches_is_refused_before_any_job(lab):
    lab.write_walkers({"a": {}})
    code = lab.folder / "walkers.py"
    code.write_text(code.read_text().replace("Batching(self.shape,", "Batching([self.shape],"))
    with pytest.raises(UserError, match="unhashable"):
        check_components(lab.study())


@pytest.mark.parametrize(
    ("groups", "slots", "total_mb", "changes", "sizes"),
    [
        ([20], 2, 8000, {}, [10, 10]),
        ([3], 16, 64000, {}, [1, 1, 1]),
        ([10, 10, 10], 2, 8000, {}, [10, 10, 5, 5]),  # No core idles in the last round.
        ([100], 1, 8000, {}, [25] * 4),
        ([20], 2, 8000, {"most": 5}, [5] * 4),
        ([20], 2, 8000, {"mb_per_run": 500}, [5] * 4),
        ([20], 16, 8400, {"mb_per_run": 50}, [7, 7, 6]),  # Four jobs would hold only 12.
        ([40], 4, 8000, {"mb_per_run": 50}, [14, 13, 13]),
        ([4], 4, 8000, {"mb_per_run": 50}, [1] * 4),
        ([20], 50, None, {}, [1] * 20),
        ([20], 1, None, {"mb_per_run": 500}, [5] * 4),
        ([10], 16, 8000, {"seeds_per_job": 4, "most": 2, "mb_per_run": 5000}, [4, 3, 3]),
    ],
)
def test_batches_fill_the_cores_and_fit_the_memory(groups, slots, total_mb, changes, sizes):
    changes = dict(changes)
    room = Room(Stage(seeds_per_job=changes.pop("seeds_per_job", None)), slots, total_mb)
    waiting = [(key, Batching(key, **changes)) for key, n in enumerate(groups) for _ in range(n)]
    batches = room.split(waiting)
    assert list(map(len, batches)) == sizes
    assert all(len(set(batch)) == 1 for batch in batches)
