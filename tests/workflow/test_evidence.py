"""Failed and copied runs, from a plan to its verdicts."""

import shutil
from pathlib import Path

import pytest

from rltrials.jobs import summaries
from rltrials.verify.folder import verify

pytestmark = pytest.mark.slow
BEATS = {"id": "H1", "arm": "new", "beats": "old"}
MARGINS = [
    {"id": "H1", "arm": "new", "non_inferior_to": "old", "margin": 60},
    {"id": "H2", "arm": "new", "equivalent_to": "old", "margin": 60},
]


def write(lab, new, old, claims=(BEATS,), seeds=6, task="", **more):
    shutil.copy(Path(__file__).with_name("made_up.py"), lab.folder)
    learner = {
        "kind": "command",
        "run": "python -S {plan}/made_up.py --seed {seed} --budget {budget} " + task,
        "scores": {"files": "log.csv", "key": "ret", "final": "10%"},
    }
    new, old = (arm if "logs" in arm else {"learner": {"options": arm}} for arm in (new, old))
    lab.write(
        environment={"kind": "external"},
        learner=learner,
        arms={"new": new, "old": old},
        baselines=[],
        seeds=list(range(1, seeds + 1)),
        budget=100,
        hypotheses=list(claims),
        **more,
    )


@pytest.fixture
def judged(lab, play_out):
    def run(*arguments, **more):
        write(lab, *arguments, **more)
        study = play_out(lab.study())
        summaries.scores(study)
        summaries.stats(study)
        assert not verify(lab.results).faults
        return study.stats()

    return run


def starts(lab, mean):
    lines = [it for file in lab.folder.rglob("started.txt") for it in file.read_text().splitlines()]
    return sorted(int(line.split()[1]) for line in lines if float(line.split()[0]) == mean)


@pytest.mark.parametrize("floor", [None, 0])
def test_an_arm_whose_seeds_all_diverge_has_no_claim(judged, floor):
    new = {"mean": 100, "diverge": "1,2,3,4,5"}
    stats = judged(new, {"mean": 101}, MARGINS, seeds=5, analysis={"floor": floor})
    assert [entry.verdict for entry in stats.comparisons] == [
        "inconclusive" if floor is None else "worse"
    ] * 2
    assert all(bool(entry.withheld) == (floor is None) for entry in stats.comparisons)


@pytest.mark.parametrize(("floor", "supported"), [(None, False), (100.5, False), (50, True)])
def test_a_claim_on_means_bears_a_failure_only_with_a_true_floor(judged, floor, supported):
    new = {"mean": 100, "diverge": "1"}
    stats = judged(new, {"mean": 101}, MARGINS, analysis={"floor": floor})
    assert [entry.supported for entry in stats.comparisons] == [supported] * 2


def test_failed_runs_rank_below_an_imported_arm(lab, judged):
    (lab.folder / "old.csv").write_text("seed,ret\n1,48\n2,52\n3,50\n4,47\n5,55\n6,51\n")
    old = {"logs": {"files": "old.csv", "key": "ret"}}
    (entry,) = judged({"mean": 60, "diverge": "2,3,4,5,6"}, old).comparisons
    assert entry.probability_of_improvement == pytest.approx(1 / 6) and not entry.supported
    assert {row["return"] for row in lab.table("scores.csv") if row["run_failed"] == "1"} == {
        "47.0"
    }


def test_a_normalised_suite_of_scripts_reaches_its_statistics(judged):
    suite = {"A": {"low": 0, "high": 10}}
    stats = judged({"mean": 5}, {"mean": -20}, task="--task {task}", seeds=4, suite=suite)
    assert stats.arms["new"].mean == pytest.approx(stats.arms["new"].tasks["A"].mean / 10)
    assert stats.comparisons[0].supported


def test_an_ignored_seed_is_found_before_the_other_seeds_are_spent(lab):
    write(lab, {"mean": 50, "own-seed": 0}, {"mean": 1}, seeds=5)
    assert "count once: seeds 1, 2, 3 of new" in lab.run("--cores", "1")
    stats = lab.json("stats.json")
    assert (stats["arms"]["new"]["n"], stats["arms"]["old"]["n"]) == (1, 5)
    assert stats["comparisons"][0]["verdict"] == "too_few_seeds"
    assert (starts(lab, 50), starts(lab, 1)) == ([1, 2, 3], [1, 2, 3, 4, 5])
    assert len(list(lab.results.glob("runs/new/*"))) == 3
    assert not verify(lab.results).faults
    assert "Runs to train: 1 " in lab.run("--dry-run", "--config", "only_seeds=5")


def test_a_deterministic_arm_is_a_constant(lab, judged, write_up):
    stats = judged({"mean": 50}, {"mean": 1, "own-seed": 0}, analysis={"deterministic": ["old"]})
    assert stats.arms["old"].constant and starts(lab, 1) == [1, 2, 3]
    assert (stats.comparisons[0].verdict, stats.comparisons[0].p) == ("better", 2 / 2**6)
    write_up(lab.study())
    assert "6 seeds against a constant" in (lab.results / "report.html").read_text()


def test_honest_runs_that_end_on_the_same_score_keep_their_verdict(judged):
    stats = judged({"mean": 300, "ceiling": 500}, {"mean": 100}, seeds=4)
    assert stats.arms["new"].scores == dict.fromkeys("1234", 500)
    assert stats.comparisons[0].verdict == "better"


def test_a_script_that_ignores_its_task_gets_no_verdict(judged):
    stats = judged({"mean": 4}, {"mean": 0}, task="--unread {task}", seeds=2, suite=list("ABC"))
    assert "are the same run" in stats.comparisons[0].withheld


@pytest.mark.parametrize("diverge", ["none", "2"])
def test_a_script_that_ignores_a_flag_is_not_equivalent_to_itself(judged, diverge):
    new = {"unread": 1, "diverge": diverge}
    stats = judged(new, {"unread": 2}, MARGINS, seeds=4, analysis={"floor": -5})
    assert all("have the same runs" in entry.withheld for entry in stats.comparisons)


def test_policies_with_the_same_weights_count_once(lab, play_out):
    lab.write_dial({"a": {"own_seed": 0}, "b": {"mean": 9}}, seeds=[1, 2, 3, 4, 5])
    study = play_out(lab.study())
    summaries.scores(study)
    summaries.stats(study)
    arms = study.stats().arms
    assert (arms["a"].copies, arms["b"].copies) == ({"2": "1", "3": "1"}, {})


def test_a_baseline_that_plays_two_tasks_alike_counts_whole_seeds(lab, play_out):
    suite = {name: {"environment": {"id": "dial:Dial"}} for name in "xy"}
    claims = [{"id": "H1", "arm": "a", "beats": "random"}]
    lab.write_dial({"a": {"mean": 90}}, seeds=[1, 2, 3, 4], baselines=["random"], hypotheses=claims)
    suite["y"]["learner"] = {"options": {"lift": 1}}
    lab.edit(suite=suite)
    study = play_out(lab.study())
    summaries.scores(study)
    summaries.stats(study)
    (entry,) = study.stats().comparisons
    assert (entry.verdict, entry.p) == ("better", pytest.approx(2 / 70))
