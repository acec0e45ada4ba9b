import os
import subprocess
import sys
from pathlib import Path

import pytest

from rltrials.analysis.logs import import_scores
from rltrials.errors import UserError
from rltrials.importers.finding import list_files
from rltrials.importers.patterns import match_names
from rltrials.importers.source import LogSource
from rltrials.storage.stats import Stats

EVENTS = "events.out.tfevents.1.host"
PATTERN = "runs/{task}__{arm}__{seed}__*"


@pytest.fixture
def runs(log_events, save):
    """Folders named as CleanRL names them. No two seeds share a step."""
    for task in ("Hopper-v5", "Ant-v5"):
        for arm, score in (("ppo_lstm", 10), ("sac", 20)):
            for seed in (1, 2):
                folder = f"runs/{task}__{arm}__{seed}__170000000{seed}"
                log_events(f"{folder}/{EVENTS}", [(50 + seed, 0), (998 + seed, score + seed)])
                save(f"{folder}/model.pt", b"\0")


@pytest.mark.parametrize(
    ("pattern", "text", "names"),
    [
        ("{arm}_{seed}", "ppo_lstm_1", {"arm": "ppo_lstm", "seed": "1"}),
        ("{arm}{seed}", "dqn11", {"arm": "dqn", "seed": "11"}),
        ("{arm}/{seed}", "a/first", {"arm": "a", "seed": "first"}),
        ("{arm}/{arm}-{seed}", "a-b/a-b-2", {"arm": "a-b", "seed": "2"}),
        ("**/{arm}(?)", "x/y/a(1)", {"arm": "a"}),
        ("{arm}.csv", "a_csv", None),
    ],
)
def test_what_a_pattern_names(pattern, text, names):
    assert match_names(pattern, text, "[^/]") == names


def test_a_name_that_fits_in_two_ways_is_refused(save, analyze):
    save("pong_ppo_lstm_1.csv", "step,score\n1,1\n")
    with pytest.raises(UserError, match=r"in several ways.*'ppo_lstm'.*'pong_ppo'"):
        analyze("{task}_{arm}_{seed}.csv --metric score")
    assert list(analyze("pong_{arm}_{seed}.csv --metric score").arms) == ["ppo_lstm"]


def test_a_file_of_means_is_no_run(save, analyze):
    for seed in (1, 2, "mean"):
        save(f"a/{seed}.csv", "step,score\n1,1\n")
    with pytest.raises(UserError, match="the seed 'mean' looks like a summary"):
        analyze("{arm}/{seed}.csv --metric score")


def test_a_folder_of_runs_needs_its_pattern(runs, analyze, follow, capsys):
    with pytest.raises(UserError, match="give a pattern of the form") as refusal:
        analyze("runs --metric return")
    assert PATTERN in str(refusal.value)
    advice, stats = follow(PATTERN, "return")
    assert advice == ["--final last"]
    assert {name: arm.mean for name, arm in stats.arms.items()} == {"ppo_lstm": 11.5, "sac": 21.5}
    assert (stats.tasks, stats.independent_tasks) == (["Ant-v5", "Hopper-v5"], True)
    assert "implies --independent-tasks" in capsys.readouterr().out


def test_the_files_of_a_source_are_those_that_are_read(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    source = LogSource(files=["runs/{task}__sac__{seed}__*"], key="return", final="last")
    assert list_files(source, tmp_path) == sorted(tmp_path.glob(f"runs/*sac*/{EVENTS}"))
    named = "runs/{task}__{arm}__{seed}__*"
    rows = import_scores(source.model_copy(update={"files": [named]}), tmp_path).rows
    assert rows.values["return"][rows.keys.arm == "sac"].max() == 22


def test_no_run_is_lost_or_doubled_in_silence(runs, log_events, analyze):
    options = "--metric return --final last"
    crashed = Path("runs/Ant-v5__sac__3__1")
    crashed.mkdir()
    with pytest.raises(UserError, match="sac__3__1 holds no evaluation JSON, event file or table"):
        analyze(f"{PATTERN} {options}")
    with pytest.raises(UserError, match="Nothing in runs/Ant-v5__sac__3__1 matches"):
        analyze(f"{PATTERN}/events.* {options}")
    log_events(crashed / EVENTS, [(1, 1)], tag="loss")
    with pytest.raises(UserError, match=r"no metric 'return'\. It holds loss\."):
        analyze(f"{PATTERN} {options}")
    again = crashed.rename("runs/Ant-v5__sac__01__1")
    assert (
        f"Not used, as they hold no 'return': {again}"
        in analyze(f"{PATTERN} {options}").warnings[0]
    )
    log_events(again / EVENTS, [(1, 1)])
    with pytest.raises(UserError, match="both hold scores of sac seed 1 on Ant-v5"):
        analyze(f"{PATTERN} {options}")


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("{algo}.csv", "{algo} is not known"),
        ("{arm}.tsv", "Nothing matches"),
        ("b.csv", "There is no file or folder b.csv"),
        ("{arm}.csv", r"the file holds several \(x; y\)"),
    ],
)
def test_a_faulty_path_is_named(save, analyze, paths, message):
    save("a.csv", "arm,seed,score\nx,1,1\ny,1,2\n")
    with pytest.raises(UserError, match=message):
        analyze(f"{paths} --metric score")


def test_several_paths_of_which_one_looks_like_a_pattern(save, analyze):
    save("a{1}[*].csv", "arm,seed,score\na,1,1\n")
    save("b.json.gz", [{"arm": "b", "seed": 1, "score": 2}])
    stats = analyze("a{1}[*].csv b.json.gz --metric score")
    assert {name: arm.mean for name, arm in stats.arms.items()} == {"a": 1, "b": 2}


def test_a_suite_has_a_run_for_each_task(evaluated, analyze):
    for task in "xy":
        evaluated(f"study/runs/a/{task}+1-abc", 1, {5: 1}, task)
    stats = analyze("study --metric mean_return")
    assert (stats.tasks, stats.independent_tasks) == (["x", "y"], True)
    evaluated("study/runs/a/y+1-def", 1, {5: 1}, "y")
    with pytest.raises(UserError, match="both evaluate a seed 1 on y"):
        analyze("study --metric mean_return")
    evaluated("study/runs/a/y+1-def", 1, {}, failure={"cause": "crashed", "step": 5, "reason": ""})
    with pytest.raises(UserError, match=r"a run that failed\. Analyze the study's scores\.csv"):
        analyze("study --metric mean_return")


@pytest.mark.parametrize("final", [None, "last"])
def test_failed_runs_are_marked(save, final):
    path = save("s.csv", "arm,seed,step,score,run_failed\na,1,9,1,0\na,2,5,2,1\n")
    assert import_scores(
        LogSource(files=str(path), key="score", final=final)
    ).rows.keys.failed.tolist() == [False, True]
    save("s.csv", "arm,seed,score\na,1,1\n")
    assert "failed" not in import_scores(LogSource(files="s.csv", key="score")).rows.keys


@pytest.mark.parametrize(
    ("column", "cell", "known"), [("", "", False), (",run_failed", ",1", True)]
)
def test_a_table_counts_failed_runs_only_if_it_marks_them(save, analyze, column, cell, known):
    save("s.csv", f"arm,seed,score{column}\na,1,1{cell}\na,2,2{cell}\n")
    assert bool(analyze("s.csv --metric score").arms["a"].failure_rate_ci) == known


@pytest.mark.slow
def test_an_ascii_locale(save):
    save("café/résumé.csv", "seed,étoile\n1,1\n1,2\n")
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    words = ["analyze", "{arm}/résumé.csv", "--metric", "étoile", "--out", "é", "--no-figures"]
    done = subprocess.run(
        [sys.executable, "-c", "from rltrials.cli import main; main()", *words],
        env=os.environ | plain,
        capture_output=True,
    )
    assert rb"caf\xe9" in done.stdout, done.stderr
    assert Stats.read(Path("é/stats.json")).arms["café"].mean == 1.5


def test_a_file_of_another_format_that_lacks_the_key_is_named(save, analyze):
    save("all/a.csv", "arm,seed,score\na,1,1\n")
    save("all/b.jsonl", '{"arm": "b", "seed": 1, "reward": 2}\n')
    assert "hold no 'score': all/b.jsonl" in analyze("all --metric score").warnings[0]
