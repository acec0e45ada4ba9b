"""Held-out wordings: the same games in words that training never shows."""

from pathlib import Path

import pytest

from rltrials.api.component import Site
from rltrials.api.environment import evaluation_seeds
from rltrials.api.episodes import play
from rltrials.study.loading import load_grid
from rltrials_studies.boardsim.events import EVENTS
from rltrials_studies.boardsim.factory import BoardSim
from rltrials_studies.boardsim.wordings import HELD_OUT

ROOT = Path(__file__).parents[3]
SITE = Site(Path("unused"))
PLAIN = BoardSim(kind="boardsim", prompt="choice")
REWORDED = BoardSim(kind="boardsim", prompt="choice", held_out_wordings=True)


def evaluate(environment, name, task="boardsim"):
    policy = environment.baseline(name, SITE)
    return play([environment.make(SITE, task)], policy, evaluation_seeds(0, 12), agent=1)


def texts(episodes, key):
    return {it["prompt"].split(" Options:")[0] for each in episodes for it in each.details[key]}


def words(events):
    return {option.word.lower() for event in events for option in event.options}


@pytest.mark.parametrize("wording", HELD_OUT)
def test_no_text_or_option_is_one_of_training(wording):
    assert not words(wording) & words(EVENTS)
    assert not {event.text for event in wording} & {event.text for event in EVENTS}
    assert all(len(words([event])) == 3 for event in wording)


def test_only_evaluation_shows_them_and_it_shows_all():
    training, evaluation = (evaluate(REWORDED, "best_table", task) for task in (None, "boardsim"))
    assert texts(training, "decisions") == {event.text for event in EVENTS}
    assert not any("held_out_decisions" in episode.details for episode in training)
    assert texts(evaluation, "held_out_decisions") == {it.text for each in HELD_OUT for it in each}
    assert REWORDED.as_trained() == PLAIN


@pytest.mark.parametrize("name", ["best_table", "follow_board", "always_first"])
def test_a_rule_that_ignores_the_words_scores_the_same(name):
    for episode in evaluate(REWORDED, name):
        assert episode.metrics["held_out_profitability"] == episode.metrics["profitability"]


def test_the_second_game_changes_no_other_metric_but_the_length():
    for once, twice in zip(evaluate(PLAIN, "random"), evaluate(REWORDED, "random"), strict=True):
        assert set(twice.metrics) == {*REWORDED.metrics(), "return", "length"}
        changed = {key for key, value in once.metrics.items() if twice.metrics[key] != value}
        assert changed == {"length"}


def test_the_choice_prompt_asks_for_no_pitch():
    prompt, _ = PLAIN.make(SITE).reset(seed=0)
    assert prompt.then is None and "pitch" not in prompt.system


def test_the_full_prompt_is_refused():
    with pytest.raises(ValueError, match="needs `prompt: brief` or `prompt: choice`"):
        BoardSim(kind="boardsim", held_out_wordings=True)


def test_the_gpu_plan_has_the_design_of_the_cpu_plan():
    cpu, gpu = (
        load_grid([ROOT / f"studies/boardsim-factorial{suffix}.yaml"], {}, ROOT / "config.yaml")[1]
        for suffix in ("", "-gpu")
    )
    assert (gpu.plan.cells, gpu.plan.hypotheses) == (cpu.plan.cells, cpu.plan.hypotheses)
    assert (gpu.environment, gpu.plan.baselines) == (cpu.environment, cpu.plan.baselines)
