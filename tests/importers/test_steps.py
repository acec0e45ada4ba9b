"""A score belongs to its step, whatever a log holds before and after it."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from rltrials.errors import UserError
from rltrials.importers.curve import Curve
from rltrials.importers.reading import RunLog
from rltrials.importers.source import LogSource
from rltrials.importers.steps import ended_at, reaches, without_gaps

NAN = float("nan")
EVENTS = "run/events.out.tfevents.{}.host"
RESET = [(100, 0), (200, 0), (300, 0), (410, -51), (90, 1), (190, 1), (290, 1)]


def read(files, key="return", **options):
    curve = RunLog(LogSource(files=files, key=key), Path(), **options).read()[0][""]
    return list(zip(curve.steps.tolist(), curve.values.tolist(), strict=True))


def csv(points):
    return "step,return\n" + "".join(f"{step},{value}\n" for step, value in points)


@given(st.integers(1, 300), st.integers(2, 40), st.integers(1, 10_000))
def test_a_log_gives_a_score_within_one_update_of_the_budget_or_none(update, count, budget):
    steps = update * np.arange(1, count + 1)
    kept = ended_at(Curve.of({}, steps, steps, ""), budget).steps
    if reaches(kept, budget):
        assert -max(update, 0.1 * budget) <= kept[-1] - budget <= max(update, 0.02 * budget)
    if count in (budget // update, -(-budget // update)):  # Rounded down, or up.
        assert reaches(kept, budget) and len(kept) == count


@pytest.mark.parametrize("steps", [[1, 2, 500], [600], [200, 400, 600, 800], [1, 2, 10_000]])
def test_logs_that_do_not_show_step_1000(steps):
    assert not reaches(ended_at(Curve.of({}, steps, steps, ""), 1000).steps, 1000)


@pytest.mark.parametrize(
    ("values", "kept"),
    [
        ([NAN, -np.inf, 1, 2], [1, 2]),
        ([NAN, NAN, 1, NAN], [1, NAN]),
        ([1, NAN, 2, NAN, NAN], [1, 2, NAN, NAN]),
        ([1, NAN] * 10, [1] * 10),
        ([NAN, NAN], [NAN, NAN]),
    ],
)
def test_only_a_nan_that_stays_is_kept(values, kept):
    curve = Curve.of({}, np.arange(len(values)) + 1, values, "")
    np.testing.assert_equal(without_gaps(curve).values, kept)


def test_an_early_nan_is_no_fault_but_an_episode_that_gave_nan_is(save, analyze):
    save("a/1.csv", csv([(1, NAN), (2, 5)]))
    assert analyze("{arm}/{seed}.csv --metric return").arms["a"].mean == 5
    save("a/1.csv", csv([(1, 1), (2, 5), (2, NAN)]))
    with pytest.raises(UserError, match="no finite return"):
        analyze("{arm}/{seed}.csv --metric return")


@pytest.mark.parametrize(
    ("rows", "last"),
    [
        (["1,5,0,", "2,6,0,", "3,,0,", "4,,,"], (4, NAN)),
        (["1,5,0,", "2,6,0,", "3,,,60"], (2, 6)),
        (["1,5,0,", "2,,0,", "3,6,0,", "4,,0,"], (3, 6)),
        (["1,5,,", "1,,0,", "2,6,,", "2,,0,"], (2, 6)),
    ],
    ids=["as pandas writes NaN", "a summary", "not at every step", "rows of two kinds"],
)
def test_a_score_that_turns_blank_for_good_is_a_nan(save, rows, last):
    save("log.csv", "\n".join(["step,return,loss,seconds", *rows]))
    np.testing.assert_equal(read("log.csv")[-1], last)


def test_runs_are_compared_at_the_last_step_that_all_have(save, analyze):
    for arm, end in (("a", 100), ("b", 99)):
        save(f"{arm}/1.csv", csv((step, step) for step in range(1, end + 1)))
    arms = analyze("{arm}/{seed}.csv --metric return").arms
    assert [(arm.step, arm.mean) for arm in arms.values()] == [(99, 99)] * 2


def test_a_step_that_counts_anew_is_refused_in_any_format(save, log_events, analyze):
    save("log.csv", csv(RESET))
    save("log.jsonl", "".join(json.dumps({"step": s, "return": v}) + "\n" for s, v in RESET))
    log_events("events.out.tfevents.1", RESET)
    log_events(EVENTS.format(1), RESET[:4])
    log_events(EVENTS.format(2), RESET[4:])
    for files in ("log.csv", "log.jsonl", "events.*", "run"):
        with pytest.raises(UserError, match="goes back from 410 to 90"):
            read(files)
    save("all.csv", "arm,seed,step,x\n" + "".join(f"a,1,{s},{v}\n" for s, v in RESET))
    with pytest.raises(UserError, match="line 6: the step goes back"):
        analyze("all.csv --metric x")
    lengths = "".join(f"{episode},{9 + episode % 2 * 90},1\n" for episode in range(20))
    with pytest.raises(UserError, match="If it is an episode's length"):
        read(str(save("lengths.csv", f"episode,step,return\n{lengths}")))
    save("twice.csv", csv([(100, 0), (200, 0), (100, 1), (200, 1)]))
    with pytest.raises(UserError, match="goes back from 200 to 100"):
        read("twice.csv")
    assert read("twice.csv", resumed=True) == [(100, 1), (200, 1)]


def test_a_run_that_goes_back_to_a_checkpoint_replaces_what_it_repeats(save):
    save("log.csv", csv([(10, 1), (20, -9), (30, -9), (20, 2), (30, 3)]))
    assert read("log.csv") == [(10, 1), (20, 2), (30, 3)]


def test_rows_that_were_only_rearranged_all_count(save):
    points = [(step, step) for step in range(100, 2100, 100)]
    shuffled = np.random.default_rng(0).permutation(points)
    for rows in (points[::-1], shuffled):
        assert read(str(save("log.csv", csv(rows)))) == points
    assert len(read(str(save("log.csv", csv([*points, (1990, 0)]))))) == 21
    rows = "".join(f"{episode},{step},1\n" for episode in "ab" for step in (1, 2, 3))
    assert len(read(str(save("log.csv", f"episode,step,return\n{rows}")))) == 6


@pytest.mark.parametrize("file", [1, 2])
def test_points_from_a_purge_step_on_are_stale(log_events, file):
    log_events(EVENTS.format(1), [(10, 1), (20, -9), (30, -9)])
    with log_events(EVENTS.format(file), []).open("ab") as stream:
        mark = Event(step=15, session_log={"status": SessionLog.START})
        RecordWriter(stream).write(mark.SerializeToString())
    assert read("run") == [(10, 1)]
    log_events(EVENTS.format(file), [(25, 2)])
    assert read("run") == [(10, 1), (25, 2)]


def test_monitor_files_that_a_resumed_run_appended_to(save):
    head = '#{"t_start": 0}\nr,l,t\n'
    for env in (0, 1):
        save(f"run/{env}.monitor.csv", f"{head}-9,10,1{env}\n-9,10,2{env}\n1,10,{env}\n")
    assert [value for _, value in read("run", "r")] == [-9, -9, -9, -9, 1, 1]
    other = save("run/2.monitor.csv", f"{head}-9,10,1\n")
    with pytest.raises(UserError, match="starts again more often in some"):
        read("run", "r")
    other.rename("run/eval.monitor.csv")
    with pytest.raises(UserError, match="not numbered as parallel environments"):
        read("run", "r")


@pytest.mark.parametrize("final", ["", "--final 10%"])
def test_arms_are_compared_at_one_step(save, analyze, final):
    def write(end):
        for arm, last in (("a", 1000), ("b", end), ("random", 10)):
            save(f"{arm}/1.csv", csv((step, step) for step in range(10, last + 1, 10)))

    line = f"{{arm}}/{{seed}}.csv --metric return {final}"
    write(10_000)
    with pytest.raises(UserError, match=r"a seed 1 ends at step 1,000, while b.*`--step 1000`"):
        analyze(line)
    arms = analyze(f"{line} --step 1000").arms
    assert arms["a"].mean == arms["b"].mean
    write(1080)
    assert analyze(line).arms["b"].mean == arms["a"].mean


def test_training_episodes_are_not_averaged_unasked(save, follow, analyze):
    rows = "".join(f"{n},{10 * n},{n}\n" for n in range(1, 11))
    save("a/1.csv", f"episode,timestep,return\n{rows}")
    advice, stats = follow("{arm}/{seed}.csv", "return")
    assert (advice, stats.arms["a"].mean) == (["--columns step=timestep"], 10)
    with pytest.raises(UserError, match="step=timestep"):
        analyze("{arm}/{seed}.csv --metric return --final 10%")
    stats = analyze("{arm}/{seed}.csv --metric return --columns episode=episode")
    assert stats.arms["a"].mean == 5.5


def test_a_row_of_numbers_is_no_header(save):
    save("log.csv", "1,25,9.0\n2,50,12.5\n3,75,59.5\n4,100,24.0\n")
    for key in ("3", "4"):
        with pytest.raises(UserError, match="has no header"):
            read("log.csv", key)


@pytest.mark.parametrize("arm", ["arm", "algo"])
def test_rows_of_several_metrics_are_never_pooled(save, analyze, arm):
    rows = "".join(f"a,{seed},return,9,{seed}\na,{seed},success,9,0.5\n" for seed in (1, 2))
    save("s.csv", f"{arm},seed,metric,step,value\n{rows}")
    with pytest.raises(UserError, match=r"line 1: .*`--where metric=return`.*`--metric value`"):
        analyze("s.csv --metric return")
    with pytest.raises(UserError, match="`--where metric=return`, `--where metric=success`"):
        analyze(f"s.csv --metric value --columns arm={arm}")
    stats = analyze(f"s.csv --metric value --columns arm={arm} --where metric=return")
    assert stats.arms["a"].scores == {"1": 1, "2": 2}


def test_the_filters_of_lm_eval_are_never_pooled(save, analyze):
    def write(**right):
        rows = [
            {"doc_id": doc, "filter": name, "exact_match": float(doc < count)}
            for name, count in right.items()
            for doc in range(10)
        ]
        save("big/0/samples.jsonl", "\n".join(map(json.dumps, rows)))

    write(strict=0, flexible=6)
    line = "{arm}/{seed}/samples.jsonl --metric exact_match"
    with pytest.raises(UserError, match="`--where filter=flexible`, `--where filter=strict`"):
        analyze(line)
    line += " --where filter=flexible"
    with pytest.raises(UserError, match="`--columns episode=doc_id`"):
        analyze(line)
    assert analyze(f"{line} --columns episode=doc_id").arms["big"].mean == 0.6
