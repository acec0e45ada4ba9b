"""What training would get wrong is refused or warned of before any job."""

from contextlib import closing

import pytest

from rltrials.api.learner import BatchMember
from rltrials.errors import UserError
from rltrials.plan.kinds import build_learner

PICTURE = {"shape": [40, 40, 1], "dtype": "uint8"}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"source": "numpy"}, "generator of numpy.random"),
        ({"source": "random"}, "generator of random"),
        ({"source": "torch"}, "generator of torch"),
        ({"source": "module"}, "share nothing"),
        ({"source": "numpy", "at": 80}, "generator of numpy.random"),
    ],
)
def test_draws_from_a_global_generator_are_refused(gym, site, options, named):
    with pytest.raises(UserError, match=f"small_envs.py.* beside another copy.*{named}"):
        gym("small_envs:Weather", options=options, max_episode_steps=90).check(site)


def test_a_draw_that_seldom_matters_is_found(gym, site):
    environment = gym("small_envs:Weather", options={"source": "random", "chance": 0.03})
    with pytest.raises(UserError, match="beside another copy"):
        environment.check(site)


def test_a_global_generator_that_decides_nothing_gets_only_a_warning(gym, site, capsys):
    gym("small_envs:Weather", options={"source": "numpy", "chance": 0}).check(site)
    assert "uses the global generator of numpy.random" in capsys.readouterr().err


def test_draws_from_the_action_space_are_refused(gym, site):
    with pytest.raises(UserError, match="two different episodes"):
        gym("small_envs:Opponent").check(site)


@pytest.mark.parametrize(
    ("key", "wrapper", "message"),
    [
        ("wrappers", "EndAtEachLife", r"^EndAtEachLife.reset .*move it to `training_wrappers`"),
        ("wrappers", "Noisy", r"^`reset` of Noisy .*generator of numpy.random"),
        ("training_wrappers", "Noisy", r"^`reset` of Noisy .*generator of numpy.random"),
    ],
)
def test_the_wrapper_at_fault_is_named(gym, site, key, wrapper, message):
    innocent = {"id": "ClipReward", "options": {"max_reward": 99}}
    with pytest.raises(UserError, match=message):
        gym("small_envs:Arcade", **{key: [f"small_envs:{wrapper}", innocent]}).check(site)


@pytest.mark.parametrize(
    ("options", "wrappers", "message"),
    [
        ({"value": 0.5}, [], r"^Still.reset .* 0.5, which a cast to uint8 turns into 0\."),
        (
            {"value": 300, "since": 5},
            [],
            r"^Still.step .* 300, which a cast to uint8 turns into 44",
        ),
        ({"value": -1}, [], "turns into 255"),
        ({"value": 1e39, "dtype": "float32"}, [], "turns into inf"),
        ({"value": 51}, ["small_envs:Darken"], r"^`reset` of Darken .* 0.2, which"),
    ],
)
def test_a_value_that_a_cast_would_change_is_refused(gym, site, options, wrappers, message):
    with pytest.raises(UserError, match=message):
        gym("small_envs:Shows", options=PICTURE | options, wrappers=wrappers).check(site)


def test_a_vector_that_a_cast_would_change_is_refused_only_where_it_is_cast(gym, site, ppo):
    sb3 = build_learner({"kind": "sb3", "algorithm": "a2c"}, {}, "learner")
    whole, real = (
        gym("small_envs:Shows", options={"shape": [2], "dtype": dtype, "value": 0.1})
        for dtype in ("int64", "float32")
    )
    whole.check(site)
    ppo.check(whole, site)
    sb3.check(real, site)
    with pytest.raises(UserError, match=r"0\.1, which a cast to int64 turns into 0"):
        sb3.check(whole, site)


def test_a_picture_that_goes_wrong_later_stops_training(gym, ppo, site):
    environment = gym("small_envs:Shows", options=PICTURE | {"value": 300, "since": 5})
    with (
        closing(ppo.batch_trainer([BatchMember(ppo, environment, 1, ppo.stride)], site)) as trainer,
        pytest.raises(UserError, match="picture with the value 300"),
    ):
        trainer.update([0])


@pytest.mark.parametrize("kind", ["ppo", "reinforce"])
def test_training_passes_the_actions_that_the_check_does(gym, first_row, kind):
    learner = build_learner({"kind": kind, "n_steps": 16}, {}, "learner")
    assert 3 < first_row(learner, gym("small_envs:Dial", max_episode_steps=3))["return"] < 6


@pytest.mark.parametrize(
    ("shape", "advice"),
    [([40, 40], [40, 40, 1]), ([2, 36, 36, 1], [2, 36, 36]), ([2, 36, 36, 3], None)],
)
def test_a_picture_that_is_read_as_a_vector_gets_advice_that_works(
    gym, site, capsys, shape, advice
):
    learner = build_learner({"kind": "ppo", "vector_encoder": "none"}, {}, "learner")
    options = PICTURE | {"shape": shape, "value": 1}
    learner.check(gym("small_envs:Shows", options=options), site)
    warning = capsys.readouterr().err
    assert "read as a flat vector" in warning
    assert f"{{shape: {advice}}}" in warning if advice else "Reshape" not in warning
    if advice:
        reshaped = {"id": "ReshapeObservation", "options": {"shape": advice}}
        environment = gym("small_envs:Shows", options=options, wrappers=[reshaped])
        environment.check(site)
        learner.check(environment, site)
        assert not capsys.readouterr().err
