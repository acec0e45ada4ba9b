"""MuJoCo, Box2D, Atari and MiniGrid, on the real packages."""

import importlib.util
import pickle
import subprocess
import sys
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from rltrials.api.episodes import play
from rltrials.errors import UserError
from rltrials.jobs.recordings import VideoRecorder

pytestmark = pytest.mark.slow

FILTER = {"id": "FilterObservation", "options": {"filter_keys": ["direction", "image"]}}


def go_on(env, steps, seed):
    env.action_space.seed(seed)
    played = []
    for _ in range(steps):
        played.append(env.step(env.action_space.sample()))
        if any(played[-1][2:4]):
            played.append(env.reset())
    return played


@pytest.mark.parametrize(
    ("id", "given"),
    [
        ("Hopper-v5", {}),
        ("LunarLander-v3", {}),
        ("ALE/Pong-v5", {"preset": "atari"}),
        ("MiniGrid-Empty-5x5-v0", {"wrappers": [FILTER]}),
    ],
)
def test_ppo_trains(gym, ppo, first_row, capsys, id, given):
    assert first_row(ppo, gym(id, max_episode_steps=6, **given))["length"] == 6
    assert "Warning:" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("id", "given"),
    [
        ("Hopper-v5", {}),
        ("Ant-v5", {}),  # Its observations hold forces, which positions and speeds do not decide.
        ("ALE/Pong-v5", {"options": {"repeat_action_probability": 0.9}}),
        ("ALE/Breakout-v5", {"preset": "atari"}),
        ("MiniGrid-Dynamic-Obstacles-5x5-v0", {}),
    ],
)
def test_a_state_and_a_pickle_go_on_exactly(gym, site, caplog, id, given):
    first, second = (gym(id, **given).make(site) for _ in range(2))
    first.reset(seed=3)
    go_on(first, 40, seed=0)
    second.load_state_dict(first.state_dict())
    copies = [second, pickle.loads(pickle.dumps(first))]
    expected = go_on(first, 150, seed=1)
    assert all(data_equivalence(go_on(env, 150, seed=1), expected, exact=True) for env in copies)
    assert not caplog.text


def test_a_new_process_needs_only_the_pickle(gym, site):
    envs = [gym("Hopper-v5").make(site), gym("PongNoFrameskip-v4", preset="atari").make(site)]
    for env in envs:
        env.reset(seed=3)
        go_on(env, 5, seed=0)
    code = (
        "import pickle, sys\n"
        "envs = pickle.loads(pickle.dumps(pickle.load(sys.stdin.buffer)))\n"
        "pickle.dump([env.step(env.action_space.sample()) for env in envs], sys.stdout.buffer)"
    )
    there = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(envs))
    here = [env.step(env.action_space.sample()) for env in envs]
    assert data_equivalence(pickle.loads(there), here, exact=True)


def test_box2d_offers_no_state(gym, site):
    assert not hasattr(gym("LunarLander-v3").make(site), "state_dict")


@pytest.mark.parametrize(("id", "sticky"), [("ALE/Pong-v5", 0.25), ("PongNoFrameskip-v4", 0)])
def test_a_step_of_the_preset_is_four_frames(gym, site, id, sticky):
    env = gym(id, preset="atari").make(site, id)
    observation, _ = env.reset(seed=0)
    ale = env.unwrapped.ale
    before = ale.getEpisodeFrameNumber()
    env.step(0)
    assert (observation.shape, observation.dtype) == ((4, 84, 84), np.uint8)
    assert 1 + 8 <= before <= 30 + 8 and ale.getEpisodeFrameNumber() == before + 4
    assert ale.getFloat("repeat_action_probability") == sticky
    assert ale.getInt("max_num_frames_per_episode") == 108_000


def test_training_gets_lives_and_signs_and_evaluation_the_whole_game(gym, site):
    environment = gym("SpaceInvadersNoFrameskip-v4", preset="atari")
    scored, trained = environment.make(site, environment.id), environment.make(site)
    scored.reset(seed=1)
    trained.reset(seed=1)
    rewards, endings, over = [], 0, False
    while not over:
        observation, reward, over, _, _ = scored.step(1)
        seen, sign, ended, _, info = trained.step(1)
        assert np.array_equal(seen, observation) and sign == np.sign(reward)
        rewards.append(reward)
        endings += ended
        if ended and not over:
            assert "episode" not in info and np.array_equal(trained.reset(seed=2)[0], observation)
    assert endings == 3 and max(rewards) > 1
    assert info["episode"] == {"r": sum(rewards), "l": len(rewards)}


def test_a_policy_that_never_fires_still_ends_a_game_of_breakout(gym, site):
    env = gym("ALE/Breakout-v5", preset="atari").make(site, "ALE/Breakout-v5")
    env.reset(seed=0)
    assert any(env.step(0)[2] for _ in range(400))


@pytest.mark.parametrize(
    ("id", "given", "message"),
    [
        ("CartPole-v1", {"preset": "atari"}, "Remove the preset"),
        ("ALE/Pong-v5", {"preset": "atari", "options": {"frameskip": 4}}, "sets frameskip itself"),
        ("ALE/Pong-v5", {"options": {"max_num_frames_per_episode": 0}}, "no step limit"),
        ("ALE/Pongg-v5", {}, "Did you mean 'ALE/Pong-v5'"),
    ],
)
def test_a_misused_game_is_refused(gym, site, id, given, message):
    with pytest.raises(UserError, match=message):
        gym(id, **given).check(site)


def test_the_part_of_minigrid_to_filter_out_is_named(gym, ppo, site):
    with pytest.raises(UserError, match=r"'mission'.*filter_keys: \[direction, image\]"):
        ppo.check(gym("minigrid:MiniGrid-Empty-5x5-v0"), site)


@pytest.mark.parametrize(
    ("id", "given", "module", "extra"),
    [
        ("Hopper-v5", {}, "mujoco", "mujoco"),
        ("LunarLander-v3", {}, "Box2D", "box2d"),
        ("ALE/Pong-v5", {}, "ale_py", "atari"),
        ("PongNoFrameskip-v4", {}, "ale_py", "atari"),
        ("ALE/Pong-v5", {"preset": "atari"}, "cv2", "atari"),
        ("MiniGrid-Empty-5x5-v0", {}, "minigrid", "minigrid"),
        ("minigrid:MiniGrid-Empty-5x5-v0", {}, "minigrid", "minigrid"),
    ],
)
def test_a_missing_extra_names_itself(gym, site, monkeypatch, id, given, module, extra):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == module else find(n))
    if module in ("ale_py", "minigrid"):
        monkeypatch.delitem(gymnasium.registry, id, raising=False)
    with pytest.raises(UserError, match=rf"extra rltrials\[{extra}\]"):
        gym(id, **given).check(site)


@pytest.mark.parametrize(
    ("id", "given"),
    [
        ("CartPole-v1", {}),
        ("Hopper-v5", {}),
        ("LunarLander-v3", {}),
        ("ALE/Pong-v5", {"preset": "atari"}),
        ("MiniGrid-Empty-5x5-v0", {}),
        ("small_envs:Painted", {}),
    ],
)
def test_a_clip_is_of_the_episode_that_was_scored(gym, site, needs, monkeypatch, id, given):
    monkeypatch.setenv("MUJOCO_GL", "")
    environment = gym(id, max_episode_steps=4, **given)
    try:
        recorder = VideoRecorder(environment.make(site, id, render_mode="rgb_array"))
    except UserError as error:
        needs("OpenGL" not in str(error), "EGL or OSMesa")
        raise
    with closing(recorder):
        envs, policy = [recorder, environment.make(site, id)], environment.baseline("random", site)
        filmed, scored = play(envs, policy, [7, 7], agent=0)
        assert recorder.render().any() and recorder.recording()["gif"]
    assert filmed.trace.digest() == scored.trace.digest()


def test_mujoco_without_opengl_says_so(gym, site, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with pytest.raises(UserError, match="could not open OpenGL with MUJOCO_GL=disable"):
        gym("Hopper-v5").make(site, "Hopper-v5", render_mode="rgb_array")
