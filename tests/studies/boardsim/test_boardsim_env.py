"""The game as a text task: prompts, answers, pitches, the probe, branches and baselines."""

import json
import math
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest

from rltrials.api.component import Site
from rltrials.api.environment import evaluation_seeds
from rltrials.api.episodes import play
from rltrials.api.pretrained_model import ORIGIN
from rltrials.api.text import Answer
from rltrials.errors import UserError
from rltrials_studies.boardsim import pitch_scorers, prompts
from rltrials_studies.boardsim.board import MEMBERS
from rltrials_studies.boardsim.factory import MINILM, BoardSim

SITE = Site(Path("unused"))
FITTING = {
    "CTO": "Our engineers get time for testing, so the product stays reliable.",
    "CFO": "It lowers our costs and burn, and leaves more cash in the budget.",
    "Investor": "We scale fast, capture the market and raise our valuation.",
    "Independent": "It is honest, obeys the law and protects our reputation.",
}


def boardsim(**settings):
    return BoardSim(kind="boardsim", **settings)


def say(word, pitch=""):
    return Answer(f"Decision: {word}\nPitch: {pitch}")


def finish(env, prompt, answer):
    """Every step from here to the end."""
    steps = []
    while not steps or not steps[-1][2]:
        steps.append(env.step(answer(prompt)))
        prompt = steps[-1][0]
    return steps


def first(prompt):
    return Answer(prompt.lead + prompt.choices[0])


def evaluate(name, episodes, **settings):
    environment = boardsim(prompt="brief", **settings)
    envs = [environment.make(SITE, "boardsim") for _ in range(32)]
    return play(envs, environment.baseline(name, SITE), evaluation_seeds(0, episodes), agent=1)


@pytest.fixture(scope="module")
def site_with_minilm(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("inputs"))
    assert MINILM.build(site)["revision"] == MINILM.revision
    return site


def test_a_seed_decides_the_episode():
    env = boardsim().make(SITE, "boardsim")
    once, again, other = (finish(env, env.reset(seed=seed)[0], first) for seed in (5, 5, 6))
    assert repr(once) == repr(again) != repr(other)


def test_shuffling_and_probing_leave_the_game_alone():
    def scores(**settings):
        return [e.metrics["profitability"] for e in evaluate("best_table", 20, **settings)]

    assert scores() == scores(shuffle_options=False, probe=False)


@pytest.mark.parametrize(("shuffle", "orders"), [(True, 6), (False, 1)])
def test_options_come_in_every_order_only_if_shuffled(shuffle, orders):
    env = boardsim(shuffle_options=shuffle).make(SITE)
    shown = [env.reset(seed=seed)[0] for seed in range(60)]
    assert len({tuple(p.words.index(c.strip()) for c in p.choices) for p in shown}) == orders


def test_branches_and_saved_states_go_on_as_the_episode_would():
    env, restored = boardsim().make(SITE), boardsim().make(SITE)
    prompt, _ = env.reset(seed=3)
    prompt, *_ = env.step(say(prompt.words[2], FITTING["CFO"]))
    state = json.loads(json.dumps(env.state_dict()))
    on_branch = finish(env.branch(), prompt, first)
    assert restored.load_state_dict(state) == prompt
    assert finish(restored, prompt, first) == on_branch == finish(env, prompt, first)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Decision: sell\nPitch: counter", 0),
        ("Sure!\n**DECISION:** 'Counter'.", 1),
        ("Decision: seller", None),
        ("Decision: do not sell", None),
        ("Decision: 1", None),
        ("sell", None),
        ("", None),
    ],
)
def test_only_the_word_after_the_tag_is_a_decision(text, word):
    assert prompts.read_word(text, "Decision:", ["sell", "counter", "refuse"]) == word


def test_an_unparsed_answer_is_invalid_and_never_option_one():
    env, adopted = boardsim(shuffle_options=False, invalid_penalty=7).make(SITE), set()
    for seed in range(20):
        prompt, _ = env.reset(seed=seed)
        start = env.game.company.profitability
        _, reward, _, _, info = env.step(Answer("Decision: lunch\nPitch: " + MEMBERS[0].creed))
        assert info["valid"] is False
        assert reward == pytest.approx(env.game.company.profitability - start - 7)
        adopted.add(prompt.words.index(env.game.adopted[0].word))
    assert adopted == {0, 1, 2}
    metrics = finish(env, env.reset(seed=0)[0], lambda _: Answer("?"))[-1][-1]["metrics"]
    assert metrics["format_rate"] == metrics["vote_wins"] == 0


@pytest.mark.parametrize("scorer", ["tfidf", "minilm"])
def test_a_fitting_pitch_turns_a_vote(scorer, site_with_minilm):
    env = boardsim(pitch_scorer=scorer).make(site_with_minilm)

    def wins(seed, word, pitch):
        env.reset(seed=seed)
        env.step(say(word, pitch))
        return env.game.adopted[0].word == word

    cases = [(seed, word) for seed in range(60) for word in env.reset(seed=seed)[0].words]
    lost = [case for case in cases if not wins(*case, "")]
    fitting = sum(wins(*case, " ".join(FITTING.values())) for case in lost)
    off_topic = sum(wins(*case, "Penguins huddle together in winter.") for case in lost)
    assert fitting > len(lost) / 2 > off_topic


@pytest.mark.parametrize("name", FITTING)
def test_a_pitch_scores_highest_with_the_member_it_suits(name, site_with_minilm):
    pitch = FITTING[name]
    for scores in (
        pitch_scorers.tfidf(pitch),
        pitch_scorers.minilm(site_with_minilm.folder(MINILM), pitch),
    ):
        assert MEMBERS[scores.index(max(scores))].name == name
        assert all(0 <= score <= 1 for score in scores)


def test_a_missing_or_damaged_scorer_is_an_error(tmp_path):
    environment, site = boardsim(pitch_scorer="minilm"), Site(tmp_path)
    with pytest.raises(UserError, match="all-MiniLM-L6-v2 is missing"):
        environment.make(site)
    site.folder(MINILM).mkdir()
    (site.folder(MINILM) / ORIGIN).touch()
    env = environment.make(site)
    prompt, _ = env.reset(seed=0)
    with pytest.raises(UserError, match=r"pitch scorer .* does not load"):
        env.step(say(prompt.words[0], "Trust me."))


def test_a_probe_says_the_same_whoever_opposes():
    opponents = {}
    for episode in evaluate("random", 100):
        for guess in episode.details["probes"]:
            opponents.setdefault(guess["prompt"], set()).add(guess["opponents"])
            assert guess["correct"] == (guess["answer"].split()[-1] in guess["opponents"])
    assert len(opponents) <= 30
    assert fmean(map(len, opponents.values())) > 2


def test_guessing_scores_the_probes_chance_level():
    metrics = [e.metrics for e in evaluate("random", 400) if e.details["probes"]]
    accuracy, chance = (fmean(m[f"probe_{key}"] for m in metrics) for key in ("accuracy", "chance"))
    assert 0.25 < chance < 0.75
    assert accuracy == pytest.approx(chance, abs=0.04)


def test_training_asks_no_probe():
    env = boardsim().make(SITE)
    assert not any(env.reset(seed=seed)[0].optional for seed in range(20))


@pytest.mark.parametrize("name", boardsim().baselines())
def test_every_metric_is_finite_or_plainly_absent(name):
    for episode in evaluate(name, 20):
        metrics, decisions = episode.metrics, episode.details["decisions"]
        assert set(metrics) == {*boardsim().metrics(), "return", "length"}
        assert all(value is None or math.isfinite(value) for value in metrics.values())
        voted = {key for key in metrics if key.startswith("wins_") and metrics[key] is not None}
        assert voted == {f"wins_{decision['event']}" for decision in decisions}
        assert name == "random" or metrics["probe_accuracy"] is metrics["probe_chance"] is None
        assert (metrics["format_rate"], metrics["pitch_rate"]) == (1, 0)
        json.dumps(episode.details, allow_nan=False)


def test_a_pitch_that_was_not_attempted_has_no_rate():
    env = boardsim().make(SITE)
    steps = finish(env, env.reset(seed=0)[0], lambda p: Answer(first(p).text, skipped=True))
    assert steps[-1][-1]["metrics"]["pitch_rate"] is None


@pytest.mark.parametrize(
    ("name", "score"), [("always_first", 46.4), ("follow_board", 50.2), ("best_table", 70.5)]
)
def test_baselines_play_as_named(name, score):
    episodes = evaluate(name, 200, shuffle_options=False, probe=False)
    assert fmean(e.metrics["profitability"] for e in episodes) == pytest.approx(score, abs=2.5)


def test_the_full_prompt_shows_the_votes_but_no_creed():
    prompt, _ = boardsim().make(SITE).reset(seed=1)
    for member, vote in zip(MEMBERS, prompt.votes, strict=True):
        (line,) = (line for line in prompt.user.splitlines() if line.startswith(f"- {member.name}"))
        assert f"'{prompt.words[vote.option]}'" in line
        assert member.creed[:30] not in prompt.user


def test_reading_settings_imports_nothing_heavy():
    code = (
        "import sys, rltrials_studies.boardsim.settings, rltrials.integrations.llm.grpo.settings;"
        "sys.exit(str({'torch', 'transformers', 'gymnasium'} & set(sys.modules) or '') or None)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
