import json
import math

import pytest

from rltrials.errors import UserError
from rltrials.jobs.sampler import propose
from rltrials.storage.paths import RunKey
from rltrials.storage.runs import BestTrial, TrialRecord
from rltrials.study.registration import binding_registration, register

SPACE = {
    "learning_rate": {"low": "1e-5", "high": "1e-1", "log": True},
    "n_epochs": {"low": 1, "high": 3},
    "n_steps": [32, 64],
}
TUNING = {"trials": 3, "parallel": 2, "budget": 64, "episodes": 2, "space": SPACE}
ARMS = {"plain": {}, "curious": {"learner": {"ent_coef": 0.1}}}


@pytest.fixture
def tuned(lab):
    lab.write(arms=ARMS, hypotheses=[], tuning=TUNING)
    return lab


def search_with(search, objective, lower_is_better=False):
    search.lower_is_better, trials = lower_is_better, []
    for number in range(search.tuning.trials):
        earlier = [TrialRecord(number=n, seed=n, **trials[n]) for n in search.known_to(number)]
        values = propose(search, number, earlier)
        trials.append({"values": values, "score": objective(values)})
    return trials


def distance(values):
    return abs(math.log10(values["learning_rate"]) + 2)


def test_later_rounds_move_towards_the_better_scores(tuned):
    tuned.edit(tuning={"trials": 36, "parallel": 4})
    search = tuned.grid().searches["plain"]
    trials, away = (search_with(search, distance, lower) for lower in (True, False))
    assert trials[:12] == away[:12]  # Random, until ten have ended.
    near, random, far = (sum(t["score"] for t in p) for p in (trials[-12:], away[:12], away[-12:]))
    assert near < random < far and near < far / 2
    assert len({json.dumps(trial["values"]) for trial in trials}) == 36
    assert {trial["values"]["n_epochs"] for trial in trials} == {1, 2, 3}


def test_the_search_leaves_values_that_diverge(tuned):
    tuned.edit(tuning={"trials": 36, "parallel": 4})
    trials = search_with(
        tuned.grid().searches["plain"], lambda v: None if v["learning_rate"] > 3e-4 else 1.0
    )
    assert [trial["score"] for trial in trials[-12:]].count(None) <= 4  # At random, over 7.


def test_more_trials_keep_the_earlier_ones_and_name_new_runs(tuned):
    before = tuned.grid()
    tuned.edit(tuning={"trials": 5})
    after = tuned.grid()
    assert set(before.trials) < set(after.trials) and len(after.trials) == 2 * 5
    assert {name.split("/")[0] for name in set(before.runs) & set(after.runs)} == {"baselines"}


def test_held_out_starts_have_no_say_in_a_search(tuned):
    tuned.write(tuning=TUNING, arms=ARMS, hypotheses=[], environment={"kind": "gameboy"})
    plain = tuned.grid()
    held_out = tuned.grid(environment={"evaluation_starts": ["post_badge"]})
    assert list(held_out.searches["plain"].arms[None].tasks) == ["post_intro"]
    assert set(held_out.runs) == set(plain.runs)


def test_a_study_has_the_same_figures_whichever_trial_wins(tuned):
    tuned.edit(tuning={"space": {"rnd_coef": [0.5, 0]}})
    before = tuned.grid()
    winner = BestTrial(number=0, values={"rnd_coef": 0.5}, score=1)
    winner.write(before.searches["plain"].winner_file)
    after = tuned.grid()
    assert "novelty_bonus" in after.arms["plain"].learner.figures()
    assert (after.figures(), set(after.runs)) == (before.figures(), set(before.runs))


def test_the_space_and_the_count_are_registered(tuned):
    register(tuned.plan_file, tuned.grid())
    tuned.edit(tuning={"trials": 4, "space": {"n_epochs": {"high": 4}}})
    with pytest.raises(UserError, match=r"(?s)space.n_epochs.high: 3.0 -> 4.0.*trials: 3 -> 4"):
        binding_registration(tuned.plan_file, tuned.grid())


@pytest.mark.parametrize(
    ("tuning", "message"),
    [
        ({"seed": 0}, "seeds 0 to 2, which meet"),
        ({"seed": 42}, "evaluation.seed"),
        ({"space": {"gama": [0.9, 0.99]}}, "Did you mean 'gamma'"),
        ({"space": {"gamma": {"low": 0.5, "high": 2}}}, "tuning.space.gamma"),
        ({"space": {"gamma": {"low": 0.9, "high": 0.5}}}, "must be below high"),
        ({"space": {"n_steps": [32, 48]}}, "does not divide"),
        ({"space": {"n_envs": {"low": 1, "high": 4}}}, "list of choices"),
        ({"space": {"ent_coef": [0, 0.1]}}, "arms.curious.learner sets ent_coef"),
        ({"budget": 32}, "multiple of 64"),
        ({"metric": "wins"}, "tuning.metric: unknown metric"),
    ],
)
def test_a_search_that_would_fail_later_is_refused(tuned, tuning, message):
    tuned.edit(tuning=tuning)
    with pytest.raises(UserError, match=message):
        tuned.grid()


def test_each_arm_searches_its_own_space_with_several_seeds_a_trial(lab, play_out):
    lab.write_dial(
        {"flat": {}, "deep": {"options": {"kept": 1}}},
        tuning={
            "trials": 4,
            "budget": 1,
            "seeds_per_trial": 2,
            "space": {"mean": {"low": 0, "high": 900}},
        },
    )
    space = {
        "options": {"Gain": {"low": 10, "high": 20, "integer": True}},
        "options.bias": [0, 0.5],
    }
    lab.edit(arms={"deep": {"tuning": {"space": space}}})
    register(lab.plan_file, lab.grid())
    before = lab.study().protocol_key
    grid = play_out(lab.study()).grid
    assert lab.study().protocol_key == before
    assert [run.seed for run in grid.trials.values()] == [*range(1000, 1008)] * 2
    tried = [trial.values["mean"] for trial in grid.searches["flat"].results()]
    assert grid.arms["flat"].learner.mean == max(tried) > min(tried)

    search, options = grid.searches["deep"], grid.arms["deep"].learner.options
    first, second = map(TrialRecord.read, search.files([search.winner.number]))
    assert first.values == second.values and first.score != second.score
    assert search.winner.score == pytest.approx((first.score + second.score) / 2)
    assert options == {
        "kept": 1,
        "Gain": first.values["options.Gain"],
        "bias": first.values["options.bias"],
    }
    assert isinstance(options["Gain"], int)

    lab.edit(arms={"deep": {"tuning": {"space": {"options.bias": [0, 0.7]}}}})
    with pytest.raises(UserError, match=r"arms\.deep\.tuning\.space"):
        lab.study()


@pytest.mark.parametrize(
    ("arms", "tuning", "message"),
    [
        ({"a": {"tuning": {"space": SPACE}}}, None, "give the plan a `tuning` block"),
        ({"a": {"tuning": {"space": SPACE, "trials": 9}}}, TUNING, "unknown key 'trials'"),
        ({"a": {"tuning": {"space": SPACE}}, "b": {}}, TUNING | {"space": {}}, "b has nothing"),
        ({"a": {}}, TUNING | {"space": {"x": [1, 2], "x.y": [1, 2]}}, "tune the same setting"),
    ],
)
def test_every_arm_gets_the_same_effort(lab, arms, tuning, message):
    lab.write(arms=arms, hypotheses=[], tuning=tuning)
    with pytest.raises(UserError, match=message):
        lab.grid()


def test_deleted_results_of_a_search_are_made_again_and_its_runs_keep_their_values(lab, finish):
    space = {"mean": {"low": 100, "high": 900}}
    lab.write_dial({"flat": {}}, seeds=[1], tuning={"trials": 2, "budget": 1, "space": space})
    grid = finish(lab).grid
    search, scores = grid.searches["flat"], lab.table("scores.csv")
    for file in (search.winner_file, search.trial(0).trial, lab.results / "scores.csv"):
        file.unlink()
    run = lab.study().trained_run(RunKey("flat", 1, None))
    assert run.arm.learner.mean == search.winner.values["mean"]
    lab.scores()
    assert lab.table("scores.csv") == scores and len(lab.ledger("train")) == 1


@pytest.mark.slow
def test_a_killed_search_on_the_game_resumes_and_its_winner_trains(lab):
    lab.write_one_run(
        environment={"kind": "gameboy", "observation": "symbolic", "max_steps": 16},
        snapshots=1,
        resources={"checkpoint_seconds": 0},
        tuning=TUNING | {"budget": 512, "environment": {"start": "post_companion"}},
    )
    search = lab.grid().searches["slow"]
    lab.start("results/tiny/scores.csv", "--cores", "2")
    lab.wait_for(lambda: list(lab.results.glob("trials/slow/0-*/checkpoints/*.ckpt")))
    lab.kill()
    lab.scores("--cores", "2")

    trials = [json.loads(search.trial(number).trial.read_text()) for number in range(3)]
    assert [trial["seed"] for trial in trials] == [1000, 1001, 1002]
    assert {e["task"] for trial in trials for e in trial["evaluations"]} == {"post_companion"}
    assert {row["task"] for row in lab.table("scores.csv")} == {"post_intro"}
    first = [row for row in lab.ledger("trial") if row["seed"] == "1000"]
    assert [row["status"] for row in first] == ["killed", "done"]
    assert int(first[1]["steps"]) < 512

    best = max(trials, key=lambda trial: trial["score"])
    trained = json.loads((lab.run_folder() / "trained.json").read_text())
    assert {key: trained["learner"][key] for key in SPACE} == best["values"]
    assert "Nothing to be done" in lab.run("results/tiny/scores.csv", "--dry-run")

    # A search that ends otherwise the second time must not be paired with the old weights.
    other = next(trial for trial in trials if trial is not best)
    BestTrial(number=other["number"], values=other["values"], score=0).write(search.winner_file)
    assert "began with other values" in lab.run("results/tiny/scores.csv", succeeds=False)
