import pickle
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from rltrials.analysis import summaries as computed
from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.cli.verify import verify as verify_command
from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.storage.runs import BestTrial
from rltrials.storage.stats import Look, Stats
from rltrials.study.registration import register
from rltrials.verify.folder import verify

pytestmark = pytest.mark.slow

TESTS = Path(__file__).parents[1]
WITHOUT_TORCH = """
import sys

class Absent:
    def find_spec(self, name, *rest):
        if name in ("torch", "pyboy", "world", "tabular"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
from rltrials.cli import main
main()
"""


@pytest.fixture(scope="module")
def rich(new_lab, finish):
    """A suite in stages, with tuning, a failed seed, a baseline and an imported arm."""
    lab = new_lab()
    rows = (f"old,{seed},{task},{seed}\n" for seed in range(1, 6) for task in "xy")
    (lab.folder / "old.csv").write_text("arm,seed,task,score\n" + "".join(rows))
    suite = {"x": {"low": 0, "high": 10}, "y": {"low": 0, "high": 20, "floor": -5, "budget": 4}}
    suite["x"]["environment"], suite["y"]["environment"] = (
        {"options": {"gain": g}} for g in (1, 2)
    )
    hypotheses = [
        {"id": "H1", "arm": "a", "beats": "random"},
        {"id": "H2", "arm": "a", "non_inferior_to": "old", "margin": 0.4},
    ]
    lab.write_dial(
        {"a": {"diverges": [2]}},
        suite=suite,
        baselines=["random"],
        seeds=[1, 2, 3, 4, 5],
        stages=3,
        hypotheses=hypotheses,
        analysis={"resamples": 100, "floor": 0},
        tuning={"trials": 2, "budget": 2, "episodes": 1, "space": {"mean": [8, 9]}},
    )
    lab.edit(arms={"old": {"logs": {"files": "old.csv", "key": "score"}}})
    register(lab.plan_file, lab.grid())
    finish(lab)
    return lab


def faults(folder):
    return " ".join(verify(folder).faults)


def test_the_command_needs_only_the_folder(finished, tmp_path, capsys):
    shutil.move(finished.results, tmp_path / "sent")
    words = [sys.executable, "-c", WITHOUT_TORCH, "verify", "sent"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    for text in ("H1 held", "before any result existed", "Not proved", "sent verifies."):
        assert text in done.stdout
    assert "rltrials verify tiny" in (tmp_path / "sent/report.html").read_text()
    shutil.rmtree(run := next(tmp_path.glob("sent/runs/b/3-*")))
    with pytest.raises(typer.Exit) as ended:
        verify_command(tmp_path / "sent")
    said = capsys.readouterr().out
    assert ended.value.exit_code == 1 and re.search(f"{run.name}/evaluation-.* is missing", said)
    assert "H1 held" not in said


def test_every_kind_of_design_verifies(rich):
    findings = verify(rich.results)
    assert not findings.faults
    assert "2 looks" in " ".join(findings.passed) and "best trial" in " ".join(findings.passed)
    assert any(limit.startswith("old was not run here") for limit in findings.limits)
    assert "The scores of old were imported" in findings.results[1]
    assert rich.json("stats.json")["arms"]["a"]["failed"] == [2]
    findings = verify(rich.results, rich.study(), ["a/x+[12]", "random/y+1"])
    assert not findings.faults and sum("A replay" in text for text in findings.passed) == 2


def test_factors_and_warm_starts_verify(lab, finish):
    lab.write_dial({"cold": {}, "warm": {"mean": 1}})
    with (lab.folder / "dial.py").open("a") as file:
        file.write("\n    def check_warm_start(self, source):\n        pass\n")
    levels = {"low": {}, "high": {"learner": {"options": {"x": 1}}}}
    sizes = {"short": {}, "long": {"learner": {"options": {"y": 2}}}}
    lab.edit(
        arms={"warm": {"start_from": "cold"}},
        factors={"rate": levels, "size": sizes},
        analysis={"resamples": 100, "floor": {"return": -5}},
        hypotheses=[
            {"id": "H1", "factor": "rate", "level": "high", "beats": "low"},
            {"id": "H2", "interaction": {"rate": ["low", "high"], "size": ["short", "long"]}},
        ],
    )
    register(lab.plan_file, lab.grid())
    study = finish(lab)
    warm = next(run for run in study.grid.runs.values() if run.source)
    findings = verify(lab.results, study, [f"{warm.arm.name}/1"])
    assert not findings.faults and findings.passed[-2].startswith("A replay of")
    assert [sentence[:2] for sentence in findings.results[1:]] == ["H1", "H2"]


@pytest.fixture
def cached_analysis(monkeypatch):
    """Most damage leaves the tables as they are, and the same tables give the same statistics."""

    def cached(function):
        known = {}

        def call(*arguments):
            if (key := pickle.dumps(arguments)) not in known:
                known[key] = function(*arguments)
            return known[key].model_copy(deep=True)

        return call

    for name in ("summarise", "take_look"):
        monkeypatch.setattr(computed, name, cached(getattr(computed, name)))


def alter(path, generator):
    content = path.read_bytes()
    if not (digits := [match.start() for match in re.finditer(rb"[0-9]", content)]):
        return path.write_bytes(content + b"0")
    at = generator.choice(digits)
    digit = str((int(content[at : at + 1]) + generator.randint(1, 9)) % 10).encode()
    return path.write_bytes(content[:at] + digit + content[at + 1 :])


def shown(folder):
    """The verdicts, the scores and the registration, as a reader of the folder finds them."""
    names = ("stats.json", "scores.csv", "episodes.csv", "registration.json", "report.html")
    return [(folder / name).read_bytes() for name in names if (folder / name).exists()]


@pytest.mark.usefixtures("cached_analysis")
@pytest.mark.parametrize(("study", "rounds"), [("original", 60), ("rich", 60)])
def test_any_damage_to_one_file_is_named_or_changes_no_verdict(study, rounds, request, tmp_path):
    folder = Path(shutil.copytree(request.getfixturevalue(study).results, tmp_path / "copy"))
    generator, results, named = random.Random(study), verify(folder).results, 0
    kinds = {}  # Each kind of file gets its turn, however few there are of it.
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        kind = path.relative_to(folder).parts[0], re.split(r"[-\d]", path.name)[0], path.suffix
        kinds.setdefault(kind[:1] if kind[0] == "figures" else kind, []).append(path)
    groups, before = list(kinds.values()), shown(folder)
    for round in range(rounds):
        path = generator.choice(group := groups[round % len(groups)])
        other = generator.choice([p for p in group if p != path] or [folder / "stats.json"])
        kept = {file: file.read_bytes() for file in (path, other)}
        damage = generator.choice(["alter", "swap", "delete"])
        if damage == "swap":
            path.write_bytes(kept[other])
            other.write_bytes(kept[path])
        else:
            alter(path, generator) if damage == "alter" else path.unlink()
        findings = verify(folder)
        if findings.faults:
            named += 1
            text = " ".join(findings.faults).replace("protocol-*.json", path.name)
            assert str(path) in text or str(other) in text, (damage, path, text)
        else:
            assert findings.results == results, (damage, path)
            assert all(content in before for content in shown(folder)), (damage, path)
        for file, content in kept.items():
            file.write_bytes(content)
    assert 0 < named < rounds


def test_another_winner_is_refused_by_the_summaries_and_by_verify(rich, tmp_path):
    folder = Path(shutil.copytree(rich.results, tmp_path / "tiny"))
    winner = BestTrial.read(file := next(folder.glob("trials/a/best-of-*")))
    winner.values["mean"] = 17 - winner.values["mean"]
    winner.write(file)
    assert f"{file} is not the best of its trials" in faults(folder)
    with pytest.raises(UserError, match="began with other values"):
        summaries.scores(rich.study(results=tmp_path))


def test_a_summary_that_was_hashed_again_must_still_follow(rich, tmp_path):
    folder = Path(shutil.copytree(rich.results, tmp_path / "copy"))
    stats = Stats.read(folder / "stats.json")
    stats.comparisons[0].verdict = "worse"
    stats.write(folder / "stats.json")
    assert "comparisons[0].verdict is 'worse', and should be" in faults(folder)
    look = Look.read(file := next(folder.glob("stages/*/look-1.json")))
    look.comparisons[0].p = 0.123
    look.write(file)
    assert f"{file} does not follow from the evaluations" in faults(folder)


@pytest.mark.parametrize("fault", ["leave out b seed 4", "in its hypotheses", "another protocol"])
def test_summaries_of_another_design_are_refused(finished, fault):
    file = finished.study().protocol_file
    inputs = SummaryInputs.read(file)
    if "leave" in fault:
        inputs.runs.remove(inputs.arms[1].runs.popitem()[0])
    elif "hypotheses" in fault:
        inputs.protocol["hypotheses"]["H1"]["by"] = 1.0
    else:
        inputs.protocol["budget"] = 5
    inputs.write(file)
    assert fault in faults(finished.results)


def test_line_endings_of_a_checkout_are_no_fault(finished):
    for pattern in ("*.json", "*.csv", "*.html"):
        for path in finished.results.rglob(pattern):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert faults(finished.results) == ""


def test_exploring_leaves_both_folders_whole(finished, finish, monkeypatch):
    finish(finished, exploratory=True, seeds=[1, 5])
    assert faults(finished.results) == ""
    findings = verify(finished.results / "exploratory")
    assert not findings.faults and "exploratory" in findings.results[0]
    monkeypatch.chdir(finished.results / "exploratory")
    with pytest.raises(typer.Exit) as ended:
        verify_command(Path())
    assert ended.value.exit_code == 0


def test_a_replay_shows_what_no_hash_can(finished, monkeypatch):
    ages = finished.ages()
    findings = verify(finished.results, finished.study(), ["a/1", "b"])
    assert not findings.faults and sum("A replay" in text for text in findings.passed) == 5
    assert finished.ages() == ages
    monkeypatch.setenv("WORLD_BONUS", "1")
    (fault,) = verify(finished.results, finished.study(), ["a/1"]).faults
    assert "differs from a replay" in fault and "return is" in fault
    with pytest.raises(UserError, match="--replay c matches no run"):
        verify(finished.results, finished.study(), ["c"])
    other = finished.study(exploratory=True, budget=2000)
    assert "does not give the runs" in verify(finished.results, other).faults[0]


def test_a_scripts_own_scores_are_bound_to_its_log(lab, finish):
    script = "echo step,score > log.csv; echo 10,{seed} >> log.csv"
    scores = {"files": "log.csv", "key": "score", "final": "last"}
    lab.plan = {"study": "tiny", "arms": {"own": {}}, "seeds": [1, 2], "budget": 10}
    lab.edit(learner={"kind": "command", "run": ["sh", "-c", script], "scores": scores})
    study = finish(lab)
    findings = verify(lab.results, study, ["*"])
    assert not findings.faults and "own reported its own scores" in " ".join(findings.limits)
    log = next(lab.run_folder("own").rglob("log.csv"))
    log.write_bytes(log.read_bytes().replace(b"\n", b"\r\n"))
    assert faults(lab.results) == ""
    log.write_text("step,score\n10,99\n")
    assert faults(lab.results) == f"{log} is not the file that was evaluated."
