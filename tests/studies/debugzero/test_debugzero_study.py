"""The split, the curriculum and the evaluation, on the bundled functions."""

import gzip
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from rltrials.api.text import Answer
from rltrials.errors import UserError
from rltrials.jobs.evaluator import Evaluator
from rltrials.plan.arms import Arm
from rltrials.plan.model import Evaluation
from rltrials.storage.paths import RunPaths
from rltrials.study.comparability import comparability_warnings
from rltrials.study.loading import load_grid
from rltrials.study.runs import Run
from rltrials_studies.code import humaneval
from rltrials_studies.code.mutations import Edit
from rltrials_studies.debugzero import env as debugzero_env
from rltrials_studies.debugzero.env import Curriculum
from rltrials_studies.debugzero.factory import DebugZero
from rltrials_studies.debugzero.verifier import Bug, Verifier

ROOT = Path(__file__).parents[3]


class Scripted:
    def __init__(self, answer):
        self.answer = answer

    def begin(self, seeds):
        pass

    def act(self, episodes, observations):
        return [self.answer(prompt) for prompt in observations]


@pytest.fixture
def evaluate(prepared, monkeypatch):
    def run(script, episodes=72, **given):
        settings, site = prepared(**given)
        clean = {
            entry.task.code.partition("(")[0]: entry.task.code
            for entry in settings.bank.load(site, "held_out")
        }
        policy = Scripted(lambda prompt: script(prompt, clean[prompt.code.partition("(")[0]]))
        monkeypatch.setattr(DebugZero, "baseline", lambda *_: policy)
        run = Run(Arm("scripted", settings, None), None, RunPaths(site.inputs))
        (entry,) = Evaluator(run, Evaluation(episodes=episodes), site).evaluate(0, None)
        return entry

    return run


def perfect(prompt, clean):
    """Fixes every bug, and as the proposer copies the last line."""
    lines = list(enumerate(zip(prompt.code.split("\n"), clean.split("\n"), strict=True), 1))
    number, (_, right) = next((it for it in lines if it[1][0] != it[1][1]), lines[-1])
    return Answer(prompt.write(Edit("", number, right)))


@pytest.mark.parametrize("form", ["line", "function"])
@pytest.mark.slow
def test_a_perfect_solver_scores_everything_through_the_evaluator(evaluate, form):
    entry = evaluate(perfect, answer=form)
    scores = entry.scores
    assert (scores["pass_rate"], scores["return"], scores["syntax_errors"]) == (1, 1, 0)
    assert (scores["proposals_unchanged"], scores["proposals_valid"]) == (1, 0)
    assert [v for k, v in scores.items() if k.startswith("pass_rate.function.")] == [1] * 24
    assert scores["pass_rate.family.off_by_one"] == 1
    details = [episode.details for episode in entry.episodes]
    assert set(Counter(it["function"] for it in details).values()) == {3}
    assert sum("proposer" in it for it in details) == 24


def test_echoing_the_prompt_scores_nothing_and_a_skipped_proposal_is_blank(evaluate):
    def echo(prompt, _):
        return (
            Answer("", skipped=True) if prompt.optional else Answer(f"{prompt.lead}\n{prompt.code}")
        )

    scores = evaluate(echo, episodes=6, answer="function").scores
    assert (scores["pass_rate"], scores["repairs_unchanged"]) == (0, 1)
    assert scores["proposals_valid"] is None


@pytest.mark.slow
def test_no_evaluation_function_occurs_in_training(prepared):
    settings, site = prepared(proposer_share=0.5)
    exam, env = settings.make(site, "held_out"), settings.make(site)
    policy = settings.baseline("random_edit", site)
    examined = {exam.reset(seed=seed)[0].code.partition("(")[0] for seed in range(0, 72, 3)}
    assert examined == {f"def {name}" for name in settings.bank.parts()["held_out"]}
    policy.begin([0])
    trained = set()
    for seed in range(100):
        prompt, _ = env.reset(seed=seed)
        trained.add(prompt.code.partition("(")[0])
        if prompt.role == "proposer":
            env.step(*policy.act([0], [prompt]))
    assert len(env.curriculum.pool) > 10 and len(trained) > 30
    assert not examined & (trained | {f"def {bug.function}" for bug in env.curriculum.pool})


def test_the_functions_of_a_pilot_are_not_the_held_out_ones():
    final, pilot = (DebugZero(pilot=it).bank.parts()["held_out"] for it in (False, True))
    assert len(pilot) == 16 and not set(final) & set(pilot)


def test_humaneval_is_split_by_the_names_in_its_file():
    lines = gzip.decompress(humaneval.data_file().read_bytes()).splitlines()
    expected = [json.loads(line)["task_id"] for line in lines]
    parts = DebugZero(functions="humaneval").bank.parts()
    assert sorted(parts["training"] + parts["held_out"]) == sorted(expected)


def test_draws_lean_to_where_the_proposer_is_weak():
    bugs = [Bug(function, "", family) for function in "fg" for family in "xy"]
    curriculum, generator = Curriculum(focus=2, pool_size=2), np.random.default_rng(0)
    for number in range(100):
        curriculum.record("f", "x", bug := Bug("f", str(number), "x"))
        curriculum.keep(bug)
        curriculum.record("g", "y", None)
    drawn = Counter(curriculum.draw(bugs, generator) for _ in range(3200))
    assert [drawn[bug] / 200 for bug in bugs] == pytest.approx([1, 3, 3, 9], rel=0.2)
    assert [bug.code for bug in curriculum.pool] == ["98", "99"]


def test_the_sandbox_ends_with_the_last_environment(prepared, monkeypatch):
    settings, site = prepared(proposer_share=0)
    verifier = Verifier()
    monkeypatch.setattr(debugzero_env, "VERIFIER", verifier)
    env = settings.make(site)
    prompt, _ = env.reset(seed=0)
    branch = env.branch()
    branch.step(Answer(f"{prompt.lead}{prompt.choices[-1]}{prompt.then}return 77"))
    env.close()
    env.close()
    server = verifier._sandbox._server
    assert server.poll() is None
    branch.close()
    assert server.poll() is not None


def test_functions_without_bugs_are_refused(prepared):
    rows = [
        {
            "code": f"def {f}(x):\n    return x",
            "visible": [f"{f}(1) == 1"],
            "hidden": [f"{f}(2) == 2"],
        }
        for f in "fg"
    ]
    settings, site = prepared(rows)
    with pytest.raises(UserError, match="has a bug that a hidden case finds"):
        settings.make(site)


def test_the_plan_scores_its_arms_alike_and_all_that_it_draws():
    _, grid = load_grid([ROOT / "studies/debugzero-gpu.yaml"], {}, ROOT / "config.yaml")
    drawn = {name for figure in grid.figures().values() for name in getattr(figure, "metrics", ())}
    assert len(drawn) == 6 + 6 * 8 + 2 * 24 and drawn <= set(grid.metrics)
    assert not comparability_warnings(grid)
