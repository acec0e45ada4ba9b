"""Each treatment of the learner changes what it should, and nothing else."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from ppo_cases import NORMALIZED, TREATED, StaggeredGame, gym, learner, running, weights

from rltrials.errors import UserError
from rltrials.integrations.ppo.encoders import Encoder
from rltrials.integrations.ppo.network import Network
from rltrials.integrations.ppo.rnd import RNDNetworks
from rltrials.integrations.ppo.spaces import SpaceAdapter
from rltrials.jobs.evaluator import Evaluator
from rltrials.plan.arms import Arm
from rltrials.plan.model import Evaluation
from rltrials.storage.paths import RunPaths
from rltrials.study.runs import Run
from rltrials_studies.gameboy.factory import GameBoy
from rltrials_studies.gameboy.observations import ObservationBuilder

NATURE = {"channels": [32, 64, 64], "features_dim": 256, "lstm_hidden_size": 256}
SYMBOLS = [{}, {"symbols": "tiles"}, {"symbols": TREATED.symbols}]


def adapter(**given):
    return SpaceAdapter(ObservationBuilder(GameBoy(**given)).space, spaces.Discrete(7))


def size(module):
    return sum(weight.numel() for weight in module.parameters())


@pytest.mark.parametrize("scale", [{}, NATURE], ids=["default", "nature"])
@pytest.mark.parametrize("frame_stack", [1, 4])
def test_matched_networks_are_as_large_as_the_pixel_arms(scale, frame_stack):
    def network(observation, symbols, **given):
        seen = adapter(observation=observation, frame_stack=frame_stack, **symbols)
        return Network(learner(**scale, **given), seen.observation_space, 7, blank=True)

    pixel = network("pixel", {})
    assert size(network("pixel", {}, match_size=True)) == size(pixel)
    memoryless = network("pixel", {}, core="mlp")
    assert not any(isinstance(layer, torch.nn.LSTM) for layer in memoryless.modules())
    assert size(memoryless) == pytest.approx(size(pixel), rel=0.005)
    for symbols in SYMBOLS:
        assert size(network("symbolic", symbols)) == pytest.approx(size(pixel), rel=0.02)
        assert size(network("hybrid", symbols)) > 1.5 * size(pixel)
        matched = network("hybrid", symbols, match_size=True)
        assert size(matched) == pytest.approx(size(pixel), rel=0.005)
        assert matched.features_extractor.features_dim == pixel.features_extractor.features_dim


def test_sizes_that_cannot_be_matched_are_refused():
    with pytest.raises(UserError, match="vector_encoder is none"):
        learner(match_size=True, vector_encoder="none")
    screen = spaces.Box(0, 255, (1, 72, 80), np.uint8)
    with pytest.raises(UserError, match="this observation has 2"):
        Encoder(spaces.Dict(image0=screen, image1=screen), **learner(match_size=True).encoder)
    tiles = adapter(observation="symbolic", symbols="tiles").observation_space
    with pytest.raises(UserError, match=r"360 numbers is too long.*learner.channels\.$"):
        Encoder(tiles, **learner(channels=[4, 4, 4], features_dim=8).encoder)


def test_tile_numbers_are_names():
    """Renaming the tiles, and their codes with them, changes nothing."""
    space = spaces.MultiDiscrete(np.full((2, 7, 9), 256), seed=0)
    seen = SpaceAdapter(space, spaces.Discrete(2))
    encoder = Encoder(seen.observation_space, **learner().encoder)
    tiles = torch.as_tensor(seen.observations([space.sample() for _ in range(3)])["tiles0"])
    before = encoder({"tiles0": tiles})
    assert not torch.equal(encoder({"tiles0": 255 - tiles}), before)
    codes = encoder.parts["tiles0"][0].weight
    codes.data = codes.data.flip(0)
    assert torch.equal(encoder({"tiles0": 255 - tiles}), before)


def test_tiles_are_not_normalized(site):
    game = GameBoy(observation="symbolic", symbols=TREATED.symbols)
    with running(learner("ppo", **NORMALIZED), game, site) as trainer, game.make(site) as env:
        first = env.reset(seed=0)[0]
        trainer.begin_episodes()
        seen = trainer.observations
    assert np.array_equal(seen["tiles0"][0], first["tile_map"])
    assert not np.array_equal(seen["vector"][0], first["game_state"])


@pytest.mark.parametrize(
    "given",
    [{"observation": "pixel"}, *({"observation": "symbolic", **each} for each in SYMBOLS[:2])],
    ids=["screen", "vector", "tiles"],
)
def test_the_bonus_falls_on_revisited_states_and_stays_higher_on_new_ones(site, given):
    game, seen = GameBoy(**given), adapter(**given)

    def wander(start):
        with game.make(site, start) as env:
            env.reset(seed=0)
            actions = np.random.default_rng(0).integers(3, 7, size=24)
            return seen.observations([env.step(action)[0] for action in actions])

    home, elsewhere = wander("post_intro"), wander("post_errand")
    rnd = RNDNetworks(seen.observation_space, learner(learning_rate=1e-3), "cpu", seed=0)
    rnd.calibrate({key: np.concatenate([home[key], elsewhere[key]]) for key in home})
    before = [rnd.errors(batch).mean().item() for batch in (home, elsewhere)]
    for _ in range(100):
        rnd.learn(home)
    old, new = (rnd.errors(batch).mean().item() for batch in (home, elsewhere))
    assert before[1] < 3 * before[0]
    assert old < before[0] / 10
    assert new > 10 * old


def test_the_logged_bonus_falls_as_a_small_world_is_learnt(site):
    settings = learner("ppo", rnd_coef=1, learning_rate=3e-3, n_epochs=1)
    with running(settings, gym("FrozenLake-v1"), site) as trainer:
        rows = [trainer.update() for _ in range(20)]
    for column in ("rnd_bonus", "rnd_error"):
        assert 0 < rows[-1][column] < rows[0][column] / 4


@pytest.mark.parametrize("kind", ["recurrent_ppo", "a2c"])
def test_the_bonus_moves_the_policy_and_stays_out_of_the_return(site, kind):
    def first_update(rnd_coef):
        with running(learner(kind, rnd_coef=rnd_coef), StaggeredGame(), site) as trainer:
            return trainer.update(), weights(trainer)

    (plain, plain_weights), (paid, paid_weights) = first_update(0), first_update(2)
    assert paid.keys() - plain.keys() == {"rnd_bonus", "rnd_error"}
    assert paid["return"] == plain["return"]
    assert paid["rnd_bonus"] == pytest.approx(2 * first_update(1)[0]["rnd_bonus"])
    assert not np.array_equal(paid_weights, plain_weights)


@pytest.mark.parametrize(
    "given", [{}, {"core": "mlp"}, {"core": "mlp", "implementation": "stock"}, {"kind": "a2c"}]
)
def test_a_treated_run_is_scored_on_held_out_starts_without_the_bonus(site, tmp_path, given):
    settings = learner(**given, match_size=True, rnd_coef=5)
    with running(settings, TREATED, site) as trainer:
        trainer.update()
        trainer.snapshot(tmp_path)
    run = Run(Arm("treated", TREATED, settings, (48,)), 1, RunPaths(tmp_path))
    (entry,) = Evaluator(run, Evaluation(episodes=2), site).evaluate(48, tmp_path)
    assert entry.task == "post_errand"
    assert next(iter(entry.episodes[0].details["maps"])) == "crossing"
    terms = sum(value for name, value in entry.scores.items() if name.startswith("reward_"))
    assert entry.scores["return"] == pytest.approx(terms)
