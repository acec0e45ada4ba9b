"""Each treatment of the environment changes what it should, and nothing else."""

from collections import Counter

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from rltrials.api.settings.base import validate
from rltrials.errors import UserError
from rltrials.study.comparability import comparability_warnings
from rltrials_studies.gameboy.button_scripts import buttons
from rltrials_studies.gameboy.env import ACTIONS
from rltrials_studies.gameboy.factory import GameBoy

ALL_SYMBOLS = ["features", "flags", "counts", "tiles"]
STARTS = ["post_intro", "post_companion", "pre_keeper"]


def observations(env, steps=30):
    actions = np.random.default_rng(0).integers(7, size=steps)
    return [env.reset(seed=0)[0], *(env.step(action)[0] for action in actions)]


def play_script(env, state):
    for button in buttons(GameBoy().spec.states[state], env.values):
        env.step(ACTIONS.index(button))


@pytest.mark.filterwarnings("error", "ignore:.*not having a spec")
def test_gymnasium_accepts_every_treatment_at_once(make):
    check_env(make(observation="hybrid", symbols=ALL_SYMBOLS, frame_stack=3, start=STARTS))


def test_the_tile_map_is_the_screen_in_tiles(make):
    seen = observations(make(observation="hybrid", symbols="tiles", start="post_companion"))
    assert seen[0].keys() == {"screen", "tile_map"}
    looks = {}
    for observation in seen:
        cells = observation["screen"].reshape(18, 4, 20, 4).swapaxes(1, 2)
        for place, tile in np.ndenumerate(observation["tile_map"][0]):
            looks.setdefault(tile, Counter())[cells[place].tobytes()] += 1
    usual = sum(max(counts.values()) for counts in looks.values())
    assert len(looks) > 10
    assert usual > 0.95 * len(seen) * 360  # Sprites hide a few.


def test_symbols_choose_parts_of_the_same_observation(make):
    def last(symbols):
        return observations(make(observation="symbolic", symbols=symbols, start="post_errand"))[-1]

    both = last(ALL_SYMBOLS)
    features, flags, counts = np.split(both["game_state"], [39, 49])
    assert flags.sum() == 6
    assert np.array_equal(last(["tiles"]), both["tile_map"])
    assert np.array_equal(last(ALL_SYMBOLS[:3]), both["game_state"])
    assert np.array_equal(last(["counts", "features"]), np.concatenate([features, counts]))
    assert np.array_equal(last(["features"]), features)


def test_a_stack_holds_the_last_frames_of_this_episode_alone(make):
    settings = {"observation": "hybrid", "symbols": ALL_SYMBOLS}
    frames, stacked = observations(make(**settings)), make(**settings, frame_stack=3)
    observations(stacked, 12)
    for step, stack in enumerate(observations(stacked)):
        last = [frames[max(step - age, 0)] for age in (2, 1, 0)]
        for part, axis in {"screen": 2, "game_state": 0, "tile_map": 0}.items():
            assert np.array_equal(stack[part], np.concatenate([f[part] for f in last], axis))


def test_the_seed_draws_a_start_uniformly(make):
    env = make(observation="symbolic", start=STARTS, max_idle_frames=0)
    drawn = [(env.reset(seed=seed)[1]["start"], env.values()["map"]) for seed in range(60)]
    counts = Counter(drawn)
    assert counts.keys() == {("post_intro", 1), ("post_companion", 0), ("pre_keeper", 6)}
    assert min(counts.values()) >= 14
    assert [env.reset(seed=seed)[1]["start"] for seed in range(9)] == [s for s, _ in drawn[:9]]


def test_a_visit_is_an_episode_on_a_states_map_with_its_flags(make):
    env = make(observation="symbolic", start=STARTS, start_sampling="least_visited")
    seed = 0
    while env.reset(seed=seed)[1]["start"] != "post_intro":
        seed += 1
    before = Counter(env.visits.counts)
    assert before.total() == 0, "a start is no visit"
    for button in buttons(GameBoy().spec.states["post_companion"], env.values):
        assert env.visits.counts == before or env.values()["got_lantern"]
        env.step(ACTIONS.index(button))
    play_script(env, "post_errand")
    assert Counter(env.visits.counts) - before == {"post_companion": 1}


def test_going_back_to_an_earlier_state_is_no_visit(make):
    env = make(observation="symbolic", start=STARTS, start_sampling="least_visited")
    env.reset(seed=0)
    at_home = {**env.values(), "map": 1}
    env.visits.begin("post_companion")
    env.visits.note(at_home)
    assert env.visits.counts["post_intro"] == 0


def test_the_least_visited_start_is_drawn_most(make):
    env = make(observation="symbolic", start=STARTS, start_sampling="least_visited")
    env.visits.counts.update(post_intro=9999, post_companion=2499)
    assert env.visits.chances() == pytest.approx(np.array([2, 1, 100]) / 103)
    assert Counter(env.reset(seed=seed)[1]["start"] for seed in range(20))["pre_keeper"] >= 16


def test_stacks_and_visits_survive_a_resume(make):
    def go_on(env):
        steps = [env.step(ACTIONS.index("down")), *(env.reset() for _ in range(6))]
        return [*steps, env.visits.counts]

    settings = {"start": STARTS, "start_sampling": "least_visited", "frame_stack": 3}
    first, second = make(**settings), make(**settings)
    for _ in range(3):
        observations(first, 8)
    second.load_state_dict(first.state_dict())
    assert data_equivalence(go_on(first), go_on(second), exact=True)


def test_held_out_starts_are_tasks_that_training_never_draws(make, site):
    settings = {"start": "post_intro", "evaluation_starts": ["pre_keeper", "post_badge"]}
    game, training = GameBoy(**settings), make(**settings)
    assert {training.reset(seed=seed)[1]["start"] for seed in range(6)} == {"post_intro"}
    assert game.tasks() == ["post_badge", "pre_keeper"]
    assert GameBoy(start=STARTS).tasks() == sorted(STARTS)
    for task, badges in zip(game.tasks(), (1, 0), strict=True):
        with game.make(site, task) as env:
            env.reset(seed=0)
            assert (env.values()["map"], env.values()["badges"]) == (6, badges)


def test_a_badge_held_at_the_start_does_not_end_count_or_pay(make):
    env = make(start="post_badge", max_steps=5)
    env.reset(seed=0)
    steps = [env.step(ACTIONS.index("b")) for _ in range(5)]
    assert [step[1:4] for step in steps] == [(-0.002, False, last) for last in (0, 0, 0, 0, 1)]
    metrics = steps[-1][4]["metrics"]
    assert (metrics["badge"], metrics["progress"], metrics["flags"]) == (0, 0, 0)


def test_a_game_with_only_a_score_is_paid_for_it(make, lantern, write_spec):
    spec = {
        **{key: lantern[key] for key in ("title", "sha1")},
        "variables": {"score": lantern["variables"]["x"], "on": lantern["variables"]["playing"]},
        "rewards": {"score": 0.5},
        "states": {
            "post_intro": {
                "script": [{"name": "intro", "press": ["start", "a"], "until": {"on": 1}}],
                "checks": {"score": 3},
            }
        },
    }
    game = write_spec(spec)
    env = make(game=game, observation="hybrid", max_steps=5, rewards={"time": 0})
    env.reset(seed=0)
    steps = [env.step(ACTIONS.index(b)) for b in ("right", "left", "right", "right", "left")]
    assert env.values()["score"] == 4
    assert [step[1] for step in steps] == [0.5, 0, 0, 0.5, 0]
    metrics = steps[-1][4]["metrics"]
    assert metrics.keys() == GameBoy(game=game).metrics().keys()
    assert {name for name in metrics if not name.startswith("reward_")} == {"gain_score"}
    assert (metrics["gain_score"], metrics["reward_gain_score"]) == (2, 1)
    assert env.live_state(with_screen=False).facts["score"] == 4
    for given, message in [
        ({"start_sampling": "least_visited"}, "has neither"),
        ({"symbols": ["features", "flags"]}, "no features and no flags"),
        ({"symbols": ["tiles"]}, "has no tile_map"),
    ]:
        with pytest.raises(UserError, match=message):
            validate(GameBoy, {"game": game, "observation": "symbolic", **given})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"symbols": ["tiles"]}, "a pixel observation shows none"),
        ({"observation": "hybrid", "symbols": []}, "symbols: .*at least 1"),
        ({"observation": "hybrid", "symbols": ["tile"]}, "'counts' or 'tiles'"),
        ({"start": []}, "start: name at least one state"),
        ({"start": 1.5}, "no state '1.5'"),
        ({"start": ["post_intro", "post_intro"]}, "listed twice"),
        ({"start": ["post_intro", "pre_keper"]}, "start: .*Did you mean 'pre_keeper'"),
        ({"evaluation_starts": "post_badg"}, "evaluation_starts: .*Did you mean 'post_badge'"),
        ({"frame_stack": 0}, "frame_stack"),
    ],
)
def test_bad_treatments_are_refused(given, message):
    with pytest.raises(UserError, match=message):
        validate(GameBoy, given)


def test_the_hash_follows_meaning_and_not_spelling(lantern, write_spec):
    def identity(**given):
        return GameBoy(observation="symbolic", **given).identity()

    assert identity(start=["post_intro"], symbols=["Flags", "features", "counts"]) == identity()
    assert identity(start=STARTS) == identity(start=STARTS[::-1]) != identity()
    moved = write_spec(lantern | {"tile_map": 0xC3A1})
    assert identity(game=moved) == identity()
    assert identity(game=moved, symbols="tiles") != identity(symbols="tiles")


def test_arms_that_differ_in_treatments_are_scored_alike(lab):
    treated = {"symbols": "tiles", "frame_stack": 2, "start": STARTS}
    lab.write(
        environment={"kind": "gameboy", "observation": "hybrid", "evaluation_starts": "post_badge"},
        arms={"slow": {}, "fast": {"environment": treated | {"start_sampling": "least_visited"}}},
    )
    assert comparability_warnings(lab.grid()) == []
    lab.edit(arms={"slow": {"environment": {"max_steps": 9}}})
    (caution,) = comparability_warnings(lab.grid())
    assert "differ in max_steps get no verdict" in caution
