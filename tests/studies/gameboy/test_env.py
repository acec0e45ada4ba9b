import pickle
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from rltrials.errors import UserError
from rltrials_studies.gameboy.button_scripts import buttons
from rltrials_studies.gameboy.env import ACTIONS
from rltrials_studies.gameboy.factory import GameBoy
from rltrials_studies.gameboy.spec import load_spec

OBSERVATIONS = ["pixel", "symbolic", "hybrid"]
SPEC = load_spec("lantern")


def wander(env, steps, seed=0):
    return [env.step(action) for action in np.random.default_rng(seed).integers(7, size=steps)]


def walk_through(env, states):
    return [
        env.step(ACTIONS.index(button))
        for state in states
        for button in buttons(SPEC.states[state], env.values)
    ]


def same(first, second):
    return data_equivalence(first, second, exact=True)


@pytest.mark.filterwarnings("error", "ignore:.*not having a spec")
@pytest.mark.parametrize("observation", OBSERVATIONS)
def test_gymnasium_accepts_it(make, observation):
    check_env(make(observation=observation, render_mode="rgb_array"))


def test_the_three_observations_show_the_same_game(make):
    envs = [make(observation=kind, start="post_companion") for kind in OBSERVATIONS]
    for env in envs:
        env.reset(seed=3)
    for pixel, symbolic, hybrid in zip(*(wander(env, 80) for env in envs), strict=True):
        assert same(hybrid[0], {"screen": pixel[0], "game_state": symbolic[0]})
        assert hybrid[0] in envs[2].observation_space
        assert pixel[1:] == symbolic[1:] == hybrid[1:]
    assert (pixel[0].shape, pixel[0].dtype) == ((72, 80, 1), np.uint8)
    assert len(np.unique(pixel[0])) == 4


def test_the_symbolic_vector_follows_the_spec(make, lantern, write_spec):
    lantern["symbolic"] = [
        {"variable": "x", "scale": 12},
        {"variable": "money", "scale": 100},
        {"variable": "level", "over": "max_hp"},
        {"variable": "enemy_hp", "over": "enemy_max_hp"},
        {"variable": "facing", "values": [0, 12]},
        {"variable": "text_box", "values": [1, 2], "when": {"text": 1}},
    ]
    env = make(game=write_spec(lantern), observation="symbolic", start="post_companion")
    flags = [1, 1, 0, 0, 0, 0, 0, 0, 0, 0]
    expected = [0.5, 1, 0.25, 0, 0, 1, 0, 0, *flags, 1 / 256, 1 / 7, 0]
    assert env.reset(seed=0)[0].tolist() == pytest.approx(expected)
    assert env.step(ACTIONS.index("start"))[0][6:8].tolist() == [0, 1]


def test_a_perfect_episode_earns_each_reward_once(make):
    env = make(observation="symbolic")
    env.reset(seed=0)
    steps = walk_through(env, SPEC.route("post_badge")[1:])[:-1]  # The last press closes a box.
    assert [step[2] for step in steps] == [False] * (len(steps) - 1) + [True]
    metrics = steps[-1][4]["metrics"]
    assert metrics.keys() == GameBoy().metrics().keys()
    expected = {
        "progress": 1,
        "badge": 1,
        "flags": 10,
        "maps": 7,
        "steps_to_companion": 12,
        "steps_to_badge": len(steps),
        "reward_flag": 27,
        "reward_milestone": 4,
        "reward_map": 6,
        "reward_badge": 10,
        "reward_faint": 0,
        "reward_level": 0.2 * metrics["level"],
        "reward_tile": 0.2 * (metrics["tiles"] - 1),
        "reward_time": -0.002 * len(steps),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    terms = sum(value for name, value in metrics.items() if name.startswith("reward_"))
    assert sum(step[1] for step in steps) == pytest.approx(terms)
    assert list(steps[-1][4]["details"]["maps"])[:3] == ["home", "village", "meadow"]


@pytest.mark.parametrize("observation", ["pixel", "symbolic"])
def test_after_a_reset_the_live_state_is_once_the_end_of_the_last_episode(make, observation):
    env = make(observation=observation)
    env.reset(seed=0)
    walk_through(env, ["post_companion"])
    ending = env.live_state(with_screen=True)
    env.reset()
    shown, beginning = env.live_state(with_screen=True), env.live_state(with_screen=True)
    assert shown.facts == ending.facts and same(shown.screen, ending.screen)
    assert "got_companion" in shown.facts["flags"] and beginning.facts["flags"] == []
    assert not same(shown.screen, beginning.screen)


def test_what_the_start_state_holds_is_neither_paid_nor_counted(make):
    env = make(start="post_companion", max_steps=40)
    env.reset(seed=0)
    steps = walk_through(env, ["post_errand"])
    while not steps[-1][3]:
        steps.append(env.step(ACTIONS.index("b")))
    metrics = steps[-1][4]["metrics"]
    assert len(steps) == 40
    assert (metrics["flags"], metrics["progress"], metrics["badge"]) == (4, 4 / 9, 0)
    assert (metrics["reward_flag"], metrics["reward_level"]) == (11, 0.2)
    assert (metrics["steps_to_companion"], metrics["steps_to_badge"]) == (0, None)


def test_an_episode_may_go_on_after_the_badge(make):
    env = make(start="pre_keeper", stop_at_badge=False)
    env.reset(seed=0)
    steps = walk_through(env, ["post_badge"]) + wander(env, 5)
    assert sum(step[4]["rewards"]["badge"] for step in steps) == 10
    assert not any(step[2] for step in steps)


@pytest.mark.parametrize("max_idle_frames", [0, 60])
def test_a_reset_forgets_the_last_episode_and_any_queued_button(make, max_idle_frames):
    env = make(observation="hybrid", max_idle_frames=max_idle_frames)
    fresh = [env.reset(seed=1), *wander(env, 20)]
    env.emulator.pyboy.button("down", 4)
    assert same([env.reset(seed=1), *wander(env, 20)], fresh)


@pytest.mark.parametrize("observation", OBSERVATIONS)
def test_a_fresh_instance_resumes_exactly(make, observation):
    def go_on(env):
        steps = [env.render(), *wander(env, 40, seed=1), env.reset(), *wander(env, 10)]
        return [*steps, env.emulator.memory[0xC000:0xE000]]

    settings = {"observation": observation, "start": "post_errand", "max_steps": 70}
    render_mode = "rgb_array" if observation == "hybrid" else None
    first, second = make(render_mode, **settings), make(render_mode, **settings)
    first.reset(seed=5)
    wander(first, 30)
    state = first.state_dict()
    expected = go_on(first)
    assert "metrics" in expected[40][4]
    for _ in range(2):  # Playing on must not alter the state that was loaded.
        second.load_state_dict(state)
        assert same(go_on(second), expected)
    second.load_state_dict(pickle.loads(pickle.dumps(state)))
    assert same(go_on(second), expected)


def test_an_action_out_of_range_is_refused(make):
    env = make()
    env.reset(seed=0)
    with pytest.raises(ValueError, match="0 to 6, got -1"):
        env.step(-1)


def test_a_random_player_gets_started_and_does_not_win(make, site):
    env = make(observation="symbolic", frames_per_action=12)
    policy = GameBoy().baseline("random", site)
    flags = []
    for seed in range(6):
        observation, info = env.reset(seed=seed)
        policy.begin([seed])
        while "metrics" not in info:
            observation, *_, info = env.step(policy.act([0], [observation])[0])
        flags.append(info["metrics"]["flags"])
    assert 1 <= min(flags) <= max(flags) <= 4


@pytest.mark.slow
def test_settings_load_no_emulator_and_the_emulator_is_silent(make, site, tmp_path):
    make()
    script = f"""
import pathlib, sys
from rltrials_studies.gameboy.factory import GameBoy
from rltrials.api.component import Site
game, site = GameBoy(), Site(pathlib.Path({str(site.inputs)!r}))
game.identity(), game.metrics(), game.figures(), game.recipes()[0].check(site)
assert not {{"pyboy", "gymnasium", "torch"}} & sys.modules.keys()
env = game.make(site)
env.reset(), env.step(0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert not list(tmp_path.iterdir())


def test_an_episode_ends_when_the_spec_says_that_it_is_done(make, lantern, write_spec):
    env = make(game=write_spec(lantern | {"done": [{"badges": 1}, {"x": 4}]}))
    env.reset(seed=0)
    steps = [env.step(ACTIONS.index(action)) for action in ("a", "right")]
    assert [step[2:4] for step in steps] == [(False, False), (True, False)]
    assert steps[-1][4]["metrics"]["progress"] == 0


def test_a_start_at_which_the_game_is_done_is_refused(make, lantern, write_spec):
    with pytest.raises(UserError, match="`done` already holds in the state 'post_intro'"):
        make(game=write_spec(lantern | {"done": {"x": 3}})).reset(seed=0)
