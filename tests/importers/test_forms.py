"""Logs without a header, rows that are selected, arrays, and nested JSON."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest

from rltrials.errors import UserError

ARMS = {"blue": 0, "red": 10}
SEEDS = range(1, 6)
RUNS = [(arm, seed, bonus + seed) for arm, bonus in ARMS.items() for seed in SEEDS]


def iqms(stats):
    return {name: arm.iqm for name, arm in stats.arms.items()}


def is_right(stats):
    return iqms(stats) == {"blue": 3, "red": 13} and {a.n for a in stats.arms.values()} == {5}


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "form",
    [
        "0,-50.5\n10,{}.0\n",
        "0;-50,5\r\n10;{},0\r\n",
        "Training log\n\n0\t-50.5\n10\t{}.0\n",
        "# step reward\n0 -50.5\n10 {}.0\n",
    ],
)
def test_a_log_without_a_header_is_read_by_its_advice(save, follow, analyze, form):
    for arm, seed, score in RUNS:
        save(f"{arm}/{seed}.csv", form.format(score))
    assert is_right(analyze("{arm}/{seed}.csv --metric reward --header step,value"))
    if form.startswith("0"):
        advice, stats = follow("{arm}/{seed}.csv", "reward")
        assert advice == ["--header step,reward"]
        assert is_right(stats)


@pytest.mark.parametrize(
    ("text", "header", "message"),
    [
        ("value,step\n1,10\n", "step,value", r"a header of its own \(value, step\)"),
        ("10,1,7\n20,2,7\n", "step,value", "3 cells|no row of numbers"),
        ("1,234\n", "value", "could be a decimal"),
        ("10,crashed\n20,2\n", "step,value", "line 1, column reward: 'crashed' is not a number"),
    ],
)
def test_a_header_that_does_not_fit_is_refused(save, analyze, text, header, message):
    save("a/1.csv", text)
    with pytest.raises(UserError, match=message):
        analyze(f"{{arm}}/{{seed}}.csv --metric reward --header {header}")


def test_monitors_that_only_appended_take_one_piece_of_advice(save, follow):
    for arm, seed, score in RUNS:
        save(f"{arm}/{seed}/0.monitor.csv", f"-9.0,10,0.1\n{score}.0,10,0.4\n")
        save(f"{arm}/{seed}/1.monitor.csv", "-9.0,10,0.2\n-9.0,10,0.3\n")
    advice, stats = follow("{arm}/{seed} --final last", "r")
    assert advice == ["--header r,l,t"]
    assert is_right(stats)
    assert stats.arms["red"].curve.steps[-1] == 40


def sweep(save, without=()):
    rows = [
        f"{arm};{seed};{rate};{split};{score + extra + more}\n"
        for arm, seed, score in [*RUNS, ("green", 1, 99)]
        for rate, extra in (("0,001", 0), ("0,01", 100))
        for split, more in (("test", 0), ("train", 1000))
        if (arm, seed, split) not in without
    ]
    save("s.csv", "agent;seed;lr;split;score\n" + "".join(rows))
    return "s.csv --metric score --columns arm=agent --where arm=Blue --where 'arm=r*'"


def test_rows_are_selected_by_name_number_and_pattern(save, analyze):
    assert is_right(analyze(f"{sweep(save)} --where lr=1e-3 --where split=test"))


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("split=tset", "leaves no row of this run, whose split is test, train"),
        ("spilt=test", "no column 'spilt' to select rows by. Did you mean 'split'"),
        ("split=test --where arm=gren", "No run is left by `--where arm=gren`"),
        ("split=test --where seed=7", "No run is left"),
        ("split", "such as split=test"),
    ],
)
def test_a_selection_with_a_mistake_is_refused(save, analyze, where, message):
    with pytest.raises(UserError, match=message):
        analyze(f"{sweep(save)} --where lr=0.001 --where {where}")


def test_a_run_that_lacks_the_selected_rows_is_not_left_out(save, analyze):
    line = sweep(save, without=[("red", 1, "test")])
    with pytest.raises(UserError, match="line 22: `--where split=test` leaves no row"):
        analyze(f"{line} --where lr=0.001 --where split=test")


def test_runs_that_a_selection_leaves_out_are_disclosed(save, analyze):
    save("s.csv", "arm,seed,state,score\na,1,done,1\na,2,done,2\na,3,crashed,0\n")
    stats = analyze("s.csv --metric score --where state=done")
    assert stats.warnings[0] == "In s.csv, `--where state=done` left out a 3."


def test_paths_are_selected_before_they_are_read(log_events, save, analyze):
    for arm, seed, score in RUNS:
        log_events(f"{arm}/{seed}/events.out.tfevents.1", [(10, score)])
    save("green/1/progress.csv", "broken")
    line = "{arm}/{seed} --metric return --where arm=blue --where arm=red"
    assert is_right(analyze(line))
    for option in ("--where split=test", "--header step,value"):
        with pytest.raises(UserError, match="is for tables, and does not apply"):
            analyze(f"{line} {option}")


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (lambda score: [-50, score], ""),
        (lambda score: [score - 1, score + 1], "--header episode"),
        (lambda score: [[10, -50], [20, score]], "--header step,value"),
        (lambda score: [[-50, -50], [score - 1, score + 1]], "--header step,episode"),
        (lambda score: [[-50, score], [-50, score]], "--header task,step"),
    ],
)
@pytest.mark.parametrize("suffix", ["npy", "json"])
def test_the_array_of_each_run(save, analyze, array, options, suffix):
    for arm, seed, score in RUNS:
        save(f"{arm}/{seed}.{suffix}", npy(array(score)) if suffix == "npy" else array(score))
    assert is_right(analyze(f"{{arm}}/{{seed}}.{suffix} --metric return {options}"))


def test_the_axes_of_a_larger_array_must_be_named(save, analyze):
    arrays = {arm: [[-50, bonus + seed] for seed in SEEDS] for arm, bonus in ARMS.items()}
    for arm, array in arrays.items():
        save(f"{arm}.npy", npy(array))
    with pytest.raises(UserError, match=r"5 entries, then 2 entries.*`--header NAME,NAME`"):
        analyze("{arm}.npy --metric return")
    with pytest.raises(UserError, match=r"\[0\] is a list, for which `--header seed` has no name"):
        analyze("{arm}.npy --metric return --header seed")
    with pytest.raises(UserError, match="holds no step"):
        analyze("{arm}.npy --metric return --header seed,task,step")
    assert is_right(analyze("{arm}.npy --metric return --header seed,step"))
    np.savez("all.npz", **arrays)
    assert is_right(analyze("all.npz --metric return --header arm,seed,step"))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_no_pickle_is_loaded(save, analyze):
    save("a/1.npy", npy(np.array([Trap()])))
    save("b/1.npy", pickle.dumps(Trap()))
    Path("c").mkdir()
    np.savez("c/1.npz", score=np.array([Trap()]))
    for arm in "abc":
        with pytest.raises(UserError, match="could run code"):
            analyze(f"{{arm}}/{{seed}}.np? --metric score --where arm={arm}")
    assert not Path("ran").exists()


def test_each_tasks_list_of_runs(save, analyze):
    for arm, bonus in ARMS.items():
        scores = [bonus + seed for seed in SEEDS]
        save(f"{arm}.json", {"TimePilot": scores, "walker-run": scores})
    stats = analyze("{arm}.json --metric score")
    assert is_right(stats)
    assert stats.tasks == ["TimePilot", "walker-run"]


@pytest.mark.parametrize(
    "content",
    [
        {"mean_reward": [1, 2, 3], "ep_length": [9, 9, 9]},
        {"1": [1, 2, 3], "2": [1, 2, 4]},
        {"run_1": [1, 2, 3], "run_2": [1, 2, 4]},
        {"Pong": list(range(30, 0, -1))},
        {game: [1, 3, 2, 4] for game in "abcdefgh"},
    ],
)
def test_metrics_and_curves_are_not_taken_for_runs(save, analyze, content):
    save("a.json", content)
    with pytest.raises(UserError, match=r"no metric 'score'.*`--header NAME,NAME`"):
        analyze("{arm}.json --metric score")


def test_keys_name_the_arm_the_task_and_the_seed(save, analyze):
    def runs(bonus):
        return {f"s{seed}": {"return": bonus + seed, "cost": 0} for seed in SEEDS}

    save("r.json", {task: {arm: runs(bonus) for arm, bonus in ARMS.items()} for task in "uv"})
    with pytest.raises(UserError, match="the keys u, v, then the keys blue, red, then the keys s1"):
        analyze("r.json --metric return")
    stats = analyze("r.json --metric return --header task,arm,seed --where task=v")
    assert is_right(stats)
    assert stats.tasks == ["v"]


def test_the_results_of_marl_eval(save, analyze):
    def run(score):
        return {
            "step_1": {"step_count": 100, "return": [0, 0]},
            "step_2": {"step_count": 200, "return": [score - 1, score + 1]},
            "absolute_metrics": {"return": [500, 500]},
        }

    arms = {arm: {f"seed_{s}": run(bonus + s) for s in SEEDS} for arm, bonus in ARMS.items()}
    save("results.json", {"sim": {"maze": arms, "cliff": arms}})
    stats = analyze("results.json --metric return")
    assert is_right(stats)
    assert stats.independent_tasks
    assert stats.arms["red"].curve.steps == [100, 200]


def test_sacreds_numbers_and_steps(save, follow):
    for arm, seed, score in RUNS:
        values = [
            {"dtype": "float64", "py/object": "numpy.float64", "value": v} for v in (0, score)
        ]
        save(f"{arm}/{seed}/info.json", {"test_return": values, "test_return_T": [100, 200]})
    advice, stats = follow("{arm}/{seed}/info.json", "test_return")
    assert advice == ["--columns step=test_return_T"]
    assert is_right(stats)
