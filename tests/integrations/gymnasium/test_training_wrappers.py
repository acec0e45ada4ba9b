import pytest

from rltrials.api.episodes import play
from rltrials.errors import UserError
from rltrials.plan.kinds import build_learner

CLIP = {"id": "ClipReward", "options": {"min_reward": -1, "max_reward": 1}}
LIVES = "small_envs:EndAtEachLife"


def scores(environment, site):
    env = environment.make(site, environment.tasks()[0])
    return play([env], environment.baseline("random", site), [1], agent=0)[0].metrics


@pytest.mark.parametrize("aids", [[CLIP], [LIVES], [LIVES, CLIP], ["NormalizeReward"]])
def test_scores_and_curves_are_of_whole_games(gym, ppo, first_row, site, aids):
    environment = gym("small_envs:Arcade", training_wrappers=aids, metrics=["level"])
    whole = {"return": 60, "length": 6, "level": 7}
    assert scores(environment, site) == whole
    assert whole.items() <= first_row(ppo, environment).items()


def test_the_learner_gets_the_changed_rewards_and_endings(gym, site):
    tasks = {"one": {}, "two": {}}
    env = gym("small_envs:Arcade", training_wrappers=[LIVES, CLIP], tasks=tasks).make(site)
    lives = []
    for _ in range(3):
        env.reset(seed=0)
        env.step(0)
        env.load_state_dict(env.state_dict())
        _, reward, terminated, _, info = env.step(0)
        lives.append((reward, terminated, info.get("episode")))
    assert lives == [(1, True, None), (1, True, None), (1, True, {"r": 60, "l": 6})]


def test_episodes_that_only_training_cuts_short_are_in_the_curve(gym, ppo, first_row):
    limit = {"id": "TimeLimit", "options": {"max_episode_steps": 4}}
    row = first_row(ppo, gym("small_envs:Arcade", training_wrappers=[limit, CLIP]))
    assert (row["return"], row["length"]) == (40, 4)


def test_a_nested_key_may_be_a_metric(gym, site):
    wrappers = ["RecordEpisodeStatistics", CLIP]
    environment = gym("small_envs:Arcade", wrappers=wrappers, metrics=["episode.r"])
    environment.check(site)
    assert scores(environment, site) == {"return": 6, "length": 6, "episode.r": 60}


def test_they_are_hashed_and_leave_arms_comparable(gym):
    plain, aided = gym("CartPole-v1"), gym("CartPole-v1", training_wrappers=[LIVES])
    assert plain.changed() == {"kind": "gymnasium", "id": "CartPole-v1"}
    assert "small_envs" in aided.as_trained().identity()["sources"]
    assert not plain.unlike(aided, "return")


@pytest.mark.parametrize(
    ("aid", "message"),
    [
        ({"id": "FrameStackObservation", "options": {"stack_size": 2}}, "change the observation_"),
        ("NormalizeObservation", "normalize_observations: true"),
        ("ClipRewart", "training_wrappers: .*Did you mean 'ClipReward'"),
    ],
)
def test_an_unfit_one_is_refused(gym, site, aid, message):
    with pytest.raises(UserError, match=message):
        gym("CartPole-v1", training_wrappers=[aid]).check(site)


def test_reinforce_refuses_them(gym, site):
    learner = build_learner({"kind": "reinforce"}, {}, "learner")
    with pytest.raises(UserError, match="Use ppo"):
        learner.check(gym("CartPole-v1", training_wrappers=[CLIP]), site)
