import numpy as np
import pytest
import torch
from oracles import Spaces, oracle
from ppo_cases import NORMALIZED, gym, learner, running

from rltrials.integrations.ppo.spaces import SpaceAdapter
from rltrials_studies.gameboy.factory import GameBoy

PENDULUM = gym("Pendulum-v1")
OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (6, 3)).astype(np.float32)


def trained(settings, environment, site, folder):
    with running(settings, environment, site) as trainer:
        trainer.update()
        trainer.snapshot(folder)
        return trainer


@pytest.mark.parametrize("given", [{"kind": "ppo"}, {}, {"implementation": "stock"}])
def test_greedy_play_is_the_trained_model_on_normalized_observations(site, tmp_path, given):
    settings = learner(**given, **NORMALIZED)
    run = trained(settings, PENDULUM, site, tmp_path)
    model = oracle(run, Spaces(run))
    policy = settings.policy(PENDULUM, site, tmp_path, greedy=True, final=True)
    for _ in range(2):  # The second episode must not remember the first.
        policy.begin([1])
        memory = None
        for observation in OBSERVATIONS:
            seen = {"vector": run.moments["vector"].standardize(observation)}
            expected, memory = model.predict(seen, memory, deterministic=True)
            assert policy.act([0], [observation])[0] == pytest.approx(expected, abs=1e-7)


def test_an_episode_does_not_depend_on_the_others_in_its_batch(site, tmp_path):
    trained(learner(), PENDULUM, site, tmp_path)
    policy = learner().policy(PENDULUM, site, tmp_path, greedy=False, final=True)
    policy.begin([10])
    alone = np.ravel([policy.act([0], [observation]) for observation in OBSERVATIONS])
    policy.begin([20, 10, 10])
    together = [policy.act([0, 1, 2], [observation] * 3) for observation in OBSERVATIONS[:3]]
    last = [step[2] for step in together] + [policy.act([2], [o])[0] for o in OBSERVATIONS[3:]]
    assert np.ravel(last) == pytest.approx(alone, abs=1e-6)
    assert all(step[0] != step[1] for step in together)


@pytest.mark.parametrize("kind", ["ppo", "a2c", "recurrent_ppo"])
def test_buttons_are_sampled_with_the_networks_probabilities(site, tmp_path, kind):
    game, settings = GameBoy(observation="hybrid"), learner(kind, n_envs=2, n_steps=12)
    trained(settings, game, site, tmp_path)
    chances = torch.tensor([0.5, 0.25, 0.15, 0.1, 0, 0, 0])
    saved = torch.load(tmp_path / "policy.pt")
    saved["weights"]["action_net.weight"].zero_()
    saved["weights"]["action_net.bias"].copy_(chances.log())
    torch.save(saved, tmp_path / "policy.pt")
    with game.make(site) as env:
        observation, _ = env.reset(seed=0)
    policy = settings.policy(game, site, tmp_path, greedy=False, final=True)
    policy.begin(range(1000))
    actions = policy.act(range(1000), [observation] * 1000)
    assert np.bincount(actions, minlength=7) / 1000 == pytest.approx(chances.numpy(), abs=0.05)


def test_continuous_actions_stay_in_bounds(site):
    with PENDULUM.make(site) as env:
        adapter = SpaceAdapter(env.observation_space, env.action_space)
    assert np.ravel(adapter.actions(np.array([[-9.0], [0.5], [9.0]]))).tolist() == [-2, 0.5, 2]
