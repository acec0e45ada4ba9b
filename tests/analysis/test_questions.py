"""A hypothesis chooses its metric, its tasks and how a run is scored."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from typer.testing import CliRunner

import rltrials
from rltrials.analysis.design import Design
from rltrials.analysis.limits import judge_limit
from rltrials.analysis.power import simulate
from rltrials.analysis.questions import QuestionSpread
from rltrials.analysis.samples import Sample
from rltrials.analysis.scores import ScoreTable
from rltrials.analysis.stats import summarise
from rltrials.api.environment import Metric
from rltrials.api.settings.base import digest
from rltrials.cli import app
from rltrials.errors import UserError
from rltrials.plan.decision_rule import Analysis
from rltrials.plan.hypotheses import Hypothesis
from rltrials.report.terminal import print_results
from rltrials.study.comparability import check_hypotheses
from rltrials.study.registration import amend, bind_results, register
from rltrials.verify.folder import verify
from rltrials.words import with_labels
from rltrials.workflow.preflight import advice, check_components

AREA = {"arm": "a", "beats": "b", "score": "area"}
EARLY = [[8 + seed / 10, 9 + seed / 10, 10 + seed / 10] for seed in range(5)]
LATE = [[1 + seed / 10, 2 + seed / 10, 12 + seed / 10] for seed in range(5)]


def judge(curves, *claims, failed=(), floor=None, lower=False):
    """`curves` has the steps and each seed's scores, by arm. `failed` has (arm, seed, step)."""
    lowest = min(np.min(own) for _, own in curves.values()) if floor is None else floor
    rows = [
        (arm, str(seed), step, lost, (-1 if lower else 1) * (lowest if lost else score))
        for arm, (steps, own) in curves.items()
        for seed, curve in enumerate(own)
        for step, score in zip(steps, curve, strict=True)
        for lost in [any(run[:2] == (arm, seed) and step >= run[2] for run in failed)]
    ]
    table = pd.DataFrame(rows, columns=["arm", "seed", "step", "failed", "score"])
    design = Design(
        metric="score",
        metrics={"score": Metric("Score", lower)},
        arms=list(curves),
        baselines=[],
        seeds={arm: range(len(own)) for arm, (_, own) in curves.items()},
        hypotheses=[Hypothesis(id=f"H{n}", **claim) for n, claim in enumerate(claims, 1)],
        analysis=Analysis(resamples=100),
        registration="registered",
        true_floors=[] if floor is None else [("score", "")],
    )
    keys = table.drop(columns="score").assign(where="", episode="", task="")
    return summarise(ScoreTable(keys, table[["score"]]), None, design).comparisons


def test_an_arm_that_learns_sooner_wins_on_area_and_loses_at_the_end(study):
    arms = {"a": EARLY, "b": LATE, "random": 1.0}
    final, area, level = study(
        arms, {"arm": "a", "beats": "b"}, AREA, AREA | {"beats": "random"}
    ).comparisons
    assert (final.verdict, final.mean_difference) == ("worse", pytest.approx(-2))
    assert (area.verdict, area.mean_difference, area.snapshots) == ("better", pytest.approx(4), 3)
    assert "area under the score curve" in area.claim
    assert level.mean_difference == pytest.approx(8.2)
    (pair,) = study(
        {"a": EARLY, "b": LATE}, lower=True, analysis=Analysis(score="area")
    ).comparisons
    assert (pair.verdict, pair.mean_difference) == ("worse", pytest.approx(4))


def test_areas_are_over_the_snapshots_that_both_arms_have():
    fine = np.arange(1, 13) * 25
    same = [fine + seed for seed in range(5)]
    coarse = [[100 + seed, 200 + seed, 300 + seed] for seed in range(5)]
    (entry,) = judge({"a": ([100, 200, 300], coarse), "b": (fine, same)}, AREA)
    assert (entry.mean_difference, entry.snapshots) == (0, 3)


@pytest.mark.parametrize(
    ("steps", "reason"),
    [([200, 400, 600], "end at different steps"), ([10, 20, 300], "scored at different steps")],
)
def test_unlike_curves_get_no_verdict(steps, reason):
    (entry,) = judge({"a": (steps, EARLY), "b": ([100, 200, 300], LATE)}, AREA)
    assert entry.verdict == "inconclusive" and reason in entry.withheld


STEPS = np.arange(1, 21) * 500


def logs(score=lambda step: step / 100, **steps):
    """Eight seeds of each arm on one curve. An arm has its steps, or a function of the seed."""
    return pd.DataFrame(
        {"arm": arm, "seed": seed, "step": step, "score": score(step) + seed / 100 + len(arm) / 1e4}
        for arm, own in steps.items()
        for seed in range(8)
        for step in (own(seed) if callable(own) else own)
    )


def jittered(count):
    return lambda seed: [*(np.arange(1, count) * 10_000 // count - seed), 10_000]


def only_claim(table, claim, **options):
    options["analysis"] = {"resamples": 100} | options.get("analysis", {})
    found = rltrials.analyze(table, "score", hypotheses=[{"id": "H"} | claim], **options)
    return found.comparisons.loc["H"]


@pytest.mark.parametrize("steps", [np.minimum(STEPS + 180, 10_000), jittered(20), jittered(500)])
def test_one_curve_has_one_area_however_it_is_logged(steps):
    entry = only_claim(logs(a=STEPS, bb=steps), AREA | {"beats": "bb"}, final="last")
    assert entry.snapshots >= 15 and entry.mean_difference == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("claim", [AREA, {"arm": "a", "at_least": 80, "score": "area"}])
@pytest.mark.parametrize("final", [None, "last"])
def test_the_end_of_a_curve_does_not_stand_for_its_area(claim, final):
    def without(lost):
        return logs(a=lambda seed: np.delete(STEPS, [] if seed else lost), b=STEPS)

    assert "part of training" in only_claim(without(range(16)), claim, final=final).withheld
    assert not only_claim(without([0, 7]), claim, final=final).withheld


def test_final_scores_are_a_level_line_only_for_a_named_baseline():
    table = logs(a=STEPS, b=[0])
    with pytest.raises(UserError, match="b is scored only once"):
        only_claim(table, AREA)
    assert only_claim(table, AREA, baseline="b").mean_difference == pytest.approx(52.5)


def test_a_further_metric_keeps_the_steps_that_only_it_has():
    costs = logs(lambda step: 100 - step / 100, a=[*(STEPS[:-1] - 7), STEPS[-1]])
    keys = ["arm", "seed", "step"]
    table = logs(a=STEPS).merge(costs.rename(columns={"score": "cost"}), "outer", keys)
    entry = only_claim(table, {"arm": "a", "metric": "cost", "at_most": 25, "score": "area"})
    assert entry.verdict == "beyond_limit"
    assert entry.mean_difference == pytest.approx(costs.score.mean() - 25)


def test_a_further_metric_gives_copies_away():
    table = pd.DataFrame({"arm": "a", "seed": range(6), "score": 500, "cost": np.pi})
    claim = {"arm": "a", "metric": "cost", "at_most": 4}
    assert only_claim(table, claim).verdict == "too_few_seeds"
    assert only_claim(table.assign(score=range(6)), claim).n == (6,)


@pytest.mark.parametrize(
    "bound", [{"analysis": {"floor": 0}}, {"censored_at": 10, "lower_is_better": True}]
)
def test_a_floor_or_a_censoring_limit_bounds_the_intervals(bound):
    scores = {"a": [0, 0, 0.1, 0.2, 9]}
    assert rltrials.analyze(scores, **bound).arms.mean_ci["a"][0] == 0
    assert "settle it" in only_claim(scores, {"arm": "a", "at_least": 0}, **bound).withheld


@pytest.mark.parametrize("lower", [False, True])
def test_a_failure_never_helps_an_area_or_a_limit(lower):
    random, sign, steps, gained = np.random.default_rng(0), -1 if lower else 1, [1, 2, 3], 0
    for _ in range(12):
        curves = {
            arm: (steps, random.normal(mean, 1, (7, 3))) for arm, mean in (("a", 9), ("b", 7))
        }
        curves["a"][1][0, 0] = random.choice([-30, 9, 30])
        bound = sign * random.uniform(0, 8)
        claims = [
            AREA,
            {"arm": "a", "non_inferior_to": "b", "margin": random.uniform(1, 6), "score": "area"},
            {"arm": "a", "at_most" if lower else "at_least": bound, "score": "area"},
            {"arm": "a", "at_least" if lower else "at_most": sign * random.uniform(10, 16)},
        ]
        options = {"floor": random.choice([None, 3.0]), "lower": lower}
        before = judge(curves, *claims, **options)
        after = judge(curves, *claims, failed=[("a", 0, random.integers(1, 4))], **options)
        assert not any(
            new.supported > old.supported for old, new in zip(before, after, strict=True)
        )
        assert not any(entry.supported for entry in after[2:])
        gained += sum(entry.supported for entry in before)
    assert gained > 12


def test_a_good_start_does_not_make_up_for_diverging():
    curves = {"a": ([1, 2, 3], EARLY), "b": ([1, 2, 3], LATE)}
    (entry,) = judge(curves, AREA, failed=[("a", seed, 3) for seed in range(5)], floor=0)
    assert (entry.verdict, entry.mean_difference) == ("worse", pytest.approx(-5.2))


@pytest.mark.parametrize(
    ("costs", "claim", "verdict"),
    [
        ([6, 7, 8, 9, 10], {"at_most": 25}, "within_limit"),
        ([6, 7, 8, 9, 10], {"at_most": 10}, "inconclusive"),
        ([1] * 9 + [200], {"at_most": 25}, "inconclusive"),
        ([46, 47, 48, 49, 50, 51], {"at_most": 25}, "beyond_limit"),
        ([46, 47, 48, 49, 50], {"at_least": 25}, "within_limit"),
        ([6, 7, 8, 9, 10, 11], {"at_least": 25}, "beyond_limit"),
        ([6, 7, 8, 9], {"at_most": 25}, "too_few_seeds"),
    ],
)
@pytest.mark.parametrize("metric", ["cost", "score"])
def test_a_limit_holds_in_its_own_direction(study, costs, claim, verdict, metric):
    (entry,) = study({"a": costs}, {"arm": "a", "metric": metric} | claim).comparisons
    ((key, limit),) = claim.items()
    assert (entry.verdict, entry.supported) == (verdict, verdict == "within_limit")
    assert entry.mean_difference == pytest.approx(np.mean(costs) - limit)
    assert entry.effect.value == pytest.approx(np.mean(costs))
    if verdict != "too_few_seeds":
        low, high = entry.effect.ci
        assert entry.supported == (high <= limit if key == "at_most" else low >= limit)


@pytest.mark.parametrize("seeds", [5, 10, 20])
@pytest.mark.parametrize("limit", [0, 0.19])
@pytest.mark.parametrize("most", [1, np.inf])
def test_a_rare_cost_that_no_seed_shows_keeps_to_no_limit(seeds, limit, most):
    """It is 1 in a fifth of seeds, so every pass is false. Five seeds all miss it in 33%."""
    claim, rate = Hypothesis(id="H", arm="a", at_most=limit), 0
    for hits in range(seeds + 1):
        costs = Sample(-1.0 * (np.arange(seeds) < hits)[:, None], best=0, worst=-most)
        (decision,) = simulate([claim], {"a": costs}, Analysis())
        rate += (decision.verdict == "within_limit") * binom.pmf(hits, seeds, 0.2)
    assert rate <= 0.05


def test_runs_that_all_agree_are_judged_by_the_bounds_of_the_metric(study):
    def judged(seeds, limit, **bounds):
        claim = {"arm": "a", "metric": "cost", "at_most": limit}
        return study({"a": [0] * seeds}, claim, **bounds).comparisons[0]

    unknown = judged(20, 25)
    assert not unknown.supported and "not both known" in unknown.sentence
    for seeds, passes in ((13, False), (14, True)):  # 0.8 ** 14 is the first power below 0.05.
        entry = judged(seeds, 0.2, limits={"cost": (0, 1)})
        assert (entry.supported, entry.p) == (passes, pytest.approx(0.8**seeds))
        assert entry.effect.ci == pytest.approx((0, 1 - 0.05 ** (1 / seeds)))


def test_seeds_that_agree_do_not_make_up_for_few_questions():
    right = Sample(np.ones((30, 1)), best=1, worst=0)
    for asked, draws in ((10, 10), (100, 30)):
        questions = QuestionSpread(asked, asked, variance=0, df=asked - 1)
        assert judge_limit(right, 0.8, questions)[1] == pytest.approx(0.8**draws)


def test_copies_do_not_meet_a_limit(study):
    (entry,) = study({"a": [np.pi] * 6}, {"arm": "a", "at_most": 25}).comparisons
    assert (entry.verdict, entry.n) == ("too_few_seeds", (1,))


# `near` wins on the task that it trains on, and loses by more on the two that are held out.
TASKS = {"seen": {}, "far": {"options": {"gain": -2}}, "wild": {"options": {"gain": -4}}}
WIN = {"arm": "near", "beats": "other"}


BOUNDED = {"environment": {"metrics": {"return": {"worst": 0, "best": 1}}}}
INVERTED = {"environment": {"metrics": {"return": {"lower_is_better": True}}}}


@pytest.fixture
def transfer(lab):
    lab.write_dial({"near": {"mean": 20}, "other": {"mean": 10}}, seeds=[1, 2, 3, 4, 5, 6])
    lab.edit(environment={"tasks": TASKS, "train_on": ["seen"]}, analysis={"resamples": 100})
    lab.edit(hypotheses=[{"id": "H1"} | WIN], evaluation={"episodes": 1})
    return lab


def test_held_out_tasks_are_marked_and_judged_apart(transfer, finish, write_up, capsys):
    choices = {"default": None, "out": "held_out", "all": "all", "listed": ["wild", "seen"]}
    claims = [{"id": id, "tasks": tasks} | WIN for id, tasks in choices.items()]
    limit = {"id": "limit", "arm": "near", "at_most": -10, "tasks": "far", "score": "area"}
    transfer.edit(hypotheses=[*claims, limit], baselines=["random"])
    register(transfer.plan_file, transfer.grid())
    bind_results(transfer.grid(), transfer.study().registration)
    write_up(study := finish(transfer))
    stats, files = study.stats(), study.summaries
    gap = stats.arms["near"].mean - stats.arms["other"].mean
    assert gap == pytest.approx(10, abs=2) and stats.pooled_tasks == ["seen"]
    differences = [entry.mean_difference / gap for entry in stats.comparisons[:4]]
    assert differences == pytest.approx([1, -3, -5 / 3, -1.5])
    verdicts = [entry.verdict for entry in stats.comparisons]
    assert verdicts == ["better", "worse", "worse", "inconclusive", "within_limit"]
    assert "the held-out tasks far and wild" in stats.comparisons[1].sentence
    assert "seen and wild (held out)" in stats.comparisons[3].sentence
    print_results(stats)
    card = next(files.folder.glob("**/near/*.md"))
    written = (files.report, files.paper / "tasks.tex", card)
    for text in (capsys.readouterr().out, *(file.read_text() for file in written)):
        assert "far (held out)" in text.replace("\\", "") and "seen (held out)" not in text
    assert not verify(files.folder, study).faults
    again = rltrials.analyze(files.scores)
    assert again.arms["mean"]["near"] == pytest.approx(stats.arms["near"].mean)


def test_a_study_that_an_earlier_release_registered_keeps_its_question(transfer, finish):
    register(transfer.plan_file, transfer.grid())
    record = json.loads((file := transfer.folder / "tiny.registration.json").read_text())
    del record["protocol"]["analysis"]["tasks"]
    file.write_text(json.dumps(record | {"hash": digest(record["protocol"], length=64)}))
    transfer.edit(analysis={"alpha": 0.04})
    amend(transfer.plan_file, transfer.grid(), "Another level.")
    assert "are pooled with the others" in " ".join(advice(transfer.study()))
    (entry,) = finish(transfer).stats().comparisons
    assert entry.verdict == "worse" and "held-out ones included" in entry.sentence
    transfer.edit(analysis={"tasks": "training"})
    amend(transfer.plan_file, transfer.grid(), "Judge the training task alone.")
    assert finish(transfer).stats().comparisons[0].verdict == "better"


def test_an_arm_that_trains_on_every_task_changes_no_other_claim(transfer):
    transfer.edit(arms={"oracle": {"environment": {"train_on": []}}})
    grid = transfer.grid()
    claim = Hypothesis(id="H", tasks="held_out", **WIN)
    assert (grid.tasks_of(claim), grid.pooled_tasks()) == (["far", "wild"], ["seen"])
    assert with_labels(grid.held_out.mark("far"), {}) == "held out for near and other"


def test_stages_and_factors_take_the_tasks_of_a_normalised_suite(lab, finish):
    levels = {"low": {"learner": {"mean": 10}}, "high": {"learner": {"mean": 30}}}
    suite = {
        name: {"environment": {"options": {"gain": gain}}, "low": 0, "high": 100}
        for name, gain in {"plain": 1, "double": 2, "reversed": -9}.items()
    }
    effect = {"factor": "dial", "level": "high", "beats": "low", "score": "area"}
    claims = [
        {"id": "H1", "tasks": ["plain", "double"]} | effect,
        {"id": "H2", "arm": "high", "at_least": 0.1, "tasks": ["plain", "double"]},
    ]
    lab.write_dial({}, factors={"dial": levels}, suite=suite, hypotheses=claims, stages=4)
    lab.edit(seeds=list(range(8)), evaluation={"episodes": 1}, analysis={"resamples": 100})
    study = finish(lab)
    area, limit = study.stats().comparisons
    assert (area.verdict, area.look, limit.verdict, limit.look) == ("better", 1, "within_limit", 1)
    assert area.mean_difference == pytest.approx(0.3, abs=0.03)
    assert not verify(study.paths.folder).faults


@pytest.mark.parametrize(
    ("claim", "overlay", "cause"),
    [
        (WIN | {"tasks": ["fra"]}, {}, "unknown task 'fra'. Did you mean 'far'"),
        (WIN | {"tasks": []}, {}, "give a list of tasks"),
        (WIN | {"tasks": ["far", "far"]}, {}, "duplicate"),
        (WIN | {"tasks": "held_out"}, {"environment": {"train_on": []}}, "no task is held out"),
        (WIN, {"analysis": {"tasks": "nowhere"}}, "analysis.tasks: unknown task"),
        (WIN | {"score": "area"}, {"snapshots": 1}, "no curve"),
        (WIN | {"score": "area"}, {"arms": {"near": {"budget": 4}}}, "end at different steps"),
        (WIN | {"at_most": 0}, {}, "exactly one of"),
        ({"arm": "near", "at_most": 1, "by": 1}, {}, "only goes with beats"),
        ({"arm": "near", "at_most": 1}, {"analysis": {"deterministic": ["near"]}}, "a constant"),
        ({"arm": "near", "at_most": 25}, BOUNDED, "between 0 and 1"),
        ({"arm": "near", "at_most": 0}, BOUNDED, "no number of seeds"),
        ({"arm": "near", "equivalent_to": "other", "margin": 5}, BOUNDED, "between 0 and 1"),
        (WIN, {"arms": {"other": INVERTED}}, "disagree on whether a lower return"),
        ({"factor": "f", "level": "x", "at_least": 1}, {}, "about one `arm`"),
        (
            {"arm": "near", "faster_than": "other", "reaches": 1, "step_share": 1, "score": "area"},
            {},
            "Take `score` out",
        ),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(transfer, claim, overlay, cause):
    transfer.edit(hypotheses=[{"id": "H1"} | claim], **overlay)
    with pytest.raises(UserError, match=cause):
        check_components(transfer.study())


def test_an_imported_curve_is_read_at_the_snapshots_and_a_final_score_is_refused(lab, finish):
    rows = "".join(f"{seed},{step},{step + seed}\n" for seed in range(5) for step in range(1, 9))
    (lab.folder / "old.csv").write_text(f"seed,step,reward\n{rows}")
    claim = {"id": "H1", "arm": "new", "beats": "old", "score": "area"}
    lab.write_dial({"new": {"mean": 50}}, budget=8, seeds=[1, 2, 3, 4], hypotheses=[claim])
    lab.edit(arms={"old": {"logs": {"files": "old.csv", "key": "reward"}}})
    check_components(lab.study())
    stats = finish(lab).stats()
    (entry,) = stats.comparisons
    assert entry.verdict == "better"
    assert entry.mean_difference == pytest.approx(stats.arms["new"].mean - (6 + 2))
    (lab.folder / "old.csv").write_text("seed,reward\n1,3\n2,4\n3,5\n4,6\n")
    with pytest.raises(UserError, match="no curve"):
        check_components(lab.study())


def test_a_script_is_judged_on_the_cost_that_it_logs(lab, finish):
    (lab.folder / "train.sh").write_text(
        "printf 'step,return,cost\\n50,%s,%s\\n100,%s,%s\\n' $2 $3 $(($2+$1)) $(($3+$1)) > log.csv"
    )
    scores = {"files": "log.csv", "key": "return", "final": "last"}
    cheaper = {"arm": "ours", "beats": "base", "metric": "cost"}
    lab.plan = {
        "study": "tiny",
        "environment": {"kind": "external", "metrics": {"cost": {"lower_is_better": True}}},
        "learner": {"kind": "command", "run": "sh {plan}/train.sh {seed}", "scores": scores},
        "arms": {
            "ours": {"learner": {"arguments": ["200", "5"]}},
            "base": {"learner": {"arguments": ["100", "50"]}},
        },
        "hypotheses": [
            {"id": "H2"} | cheaper,
            {"id": "H3", "score": "area"} | cheaper,
            {"id": "H4", "arm": "ours", "metric": "cost", "at_most": 25},
        ],
    }
    lab.edit(seeds=[1, 2, 3, 4, 5], budget=100, baselines=[], analysis={"resamples": 100})
    entries = finish(lab).stats().comparisons
    assert [entry.verdict for entry in entries] == ["better", "better", "within_limit"]
    assert [entry.mean_difference for entry in entries] == [-45, -45, 8 - 25]


POLES = """
from gymnasium.envs.classic_control.cartpole import CartPoleEnv

class Pole(CartPoleEnv):
    def __init__(self, length=0.5):
        super().__init__()
        self.length, self.polemass_length = length, self.masspole * length

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"cost": 2.0}
"""
WRAPPERS = """
import gymnasium

class Doubled(gymnasium.Wrapper):
    def step(self, action):
        *result, info = self.env.step(action)
        return *result, {"cost": 2 * info["cost"]}

class Summed(gymnasium.Wrapper):
    def step(self, action):
        *result, first = self.env.step(action)
        if any(result[2:]):
            return *result, first
        *result, second = self.env.step(action)
        return *result, {"cost": first["cost"] + second["cost"]}
"""


def test_a_cost_of_each_step_is_summed_on_poles_that_training_never_met(lab, finish):
    (lab.folder / "poles.py").write_text(POLES)
    lengths = {"standard": 0.5, "short": 0.1, "long": 1.5}
    environment = {
        "kind": "gymnasium",
        "id": "poles:Pole",
        "max_episode_steps": 120,
        "tasks": {name: {"options": {"length": length}} for name, length in lengths.items()},
        "train_on": ["standard"],
        "metrics": {"cost": {"per_episode": "sum"}},
    }
    claim = {"id": "H1", "arm": "slow", "metric": "cost", "at_most": 25, "tasks": "held_out"}
    lab.write_one_run(environment=environment, hypotheses=[claim], budget=32, snapshots=1)
    stats = finish(lab).stats()
    arm, (entry,) = stats.arms["slow"], stats.comparisons
    returns = {task: own.mean for task, own in arm.tasks.items()}
    assert arm.mean == returns["standard"] != returns["long"]
    assert entry.mean_difference == pytest.approx(returns["short"] + returns["long"] - 25)


@pytest.mark.parametrize("wrapper", ["MaxAndSkipObservation", "poles:Summed", "poles:Doubled"])
def test_repeating_an_action_hides_no_cost(lab, wrapper):
    (lab.folder / "poles.py").write_text(POLES + WRAPPERS)
    metrics = {"cost": {"per_episode": "sum"}}
    environment = {"kind": "gymnasium", "id": "poles:Pole", "max_episode_steps": 7}
    lab.write_one_run(environment=environment | {"metrics": metrics, "wrappers": [wrapper]})
    study = lab.study()
    env = study.grid.environment.make(study.site(), "poles:Pole")
    for seed in range(2):
        env.reset(seed=seed)
        while not (info := env.step(seed)[-1]):
            pass
        assert info["metrics"]["cost"] == (28 if "Doubled" in wrapper else 14)


def test_a_sum_is_not_compared_with_a_mean(lab):
    (lab.folder / "poles.py").write_text(POLES)
    summed, averaged = ({"metrics": {"cost": {"per_episode": rule}}} for rule in ("sum", "mean"))
    environment = {"kind": "gymnasium", "id": "poles:Pole", "max_episode_steps": 7}
    lab.write_one_run(environment=environment | summed)
    claim = {"id": "H1", "arm": "other", "beats": "slow", "metric": "cost"}
    lab.edit(arms={"other": {"environment": averaged, "budget": 64}}, hypotheses=[claim])
    with pytest.raises(UserError, match=r"metrics\.cost\.per_episode"):
        check_hypotheses(lab.grid())


def test_the_command_can_say_that_less_of_a_further_metric_is_better(tmp_path):
    table = logs(a=[1], b=[1]).assign(cost=np.arange(16))
    table.to_csv(file := tmp_path / "scores.csv", index=False)
    words = f"analyze {file} --metric score --out {tmp_path} --no-figures --lower-is-better-on cost"
    claim = "{id: H, arm: a, beats: b, metric: cost}"
    assert "H held" in CliRunner().invoke(app, [*words.split(), "--hypothesis", claim]).output
