"""Advantage actor-critic on CartPole, all in JAX. `vmap` trains every seed at once."""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
from jax.example_libraries import optimizers

ENVS, ROLLOUT, UPDATES_PER_ROW, GAMMA, TIME_LIMIT = 16, 25, 25, 0.98, 500
STEPS_PER_ROW = ENVS * ROLLOUT * UPDATES_PER_ROW

parser = argparse.ArgumentParser()
parser.add_argument("--seeds", type=int, nargs="+", required=True)
parser.add_argument("--steps", type=int, required=True)
parser.add_argument("--gae-lambda", type=float, default=0.95)
arguments = parser.parse_args()
new_adam, adam_step, weights_of = optimizers.adam(3e-3)


def reset(key):
    return jax.random.uniform(key, (ENVS, 4), minval=-0.05, maxval=0.05)


def push(state, action):
    """The cart and pole of Barto, Sutton and Anderson (1983), with Gymnasium's constants."""
    _, speed, angle, spin = state.T
    sin, cos = jnp.sin(angle), jnp.cos(angle)
    force = (20 * action - 10 + 0.05 * spin**2 * sin) / 1.1
    torque = (9.8 * sin - cos * force) / (0.5 * (4 / 3 - cos**2 / 11))
    state += 0.02 * jnp.stack([speed, force - cos * torque / 22, spin, torque], axis=1)
    return state, (abs(state[:, 0]) > 2.4) | (abs(state[:, 2]) > 0.2095)


def network(weights, state):
    """The logits of the two actions, and the value."""
    actor, critic = (jnp.tanh(state @ first + bias) @ second for first, bias, second in weights)
    return actor, 10 * critic[..., 0]


def begin(seed):
    """All of a run's randomness comes from its own seed, whichever others it trains with."""
    key, start, *layers = jax.random.split(jax.random.key(seed), 4)
    weights = [
        (jax.random.normal(layer, (4, 64)), jnp.zeros(64), jnp.zeros((64, outputs)))
        for layer, outputs in zip(layers, (2, 1), strict=True)
    ]
    return new_adam(weights), reset(start), jnp.zeros(ENVS), key


def update(run, number):
    adam, *game, key = run
    weights, keys = weights_of(adam), jax.random.split(key, ROLLOUT + 1)

    def step(game, key):
        (state, length), (choice, start) = game, jax.random.split(key)
        action = jax.random.categorical(choice, network(weights, state)[0])
        after, fell = push(state, action)
        ended = fell | (length + 1 == TIME_LIMIT)
        game = [jnp.where(ended[:, None], reset(start), after), (length + 1) * ~ended]
        return game, (state, action, after, fell, ended, (length + 1) * ended)

    def look_back(later, now):
        error, ended = now
        return (error + GAMMA * arguments.gae_lambda * later * ~ended,) * 2

    game, (states, actions, afters, fell, ended, returns) = jax.lax.scan(step, game, keys[1:])
    values = network(weights, states)[1]
    errors = 1 + GAMMA * network(weights, afters)[1] * ~fell - values
    _, advantages = jax.lax.scan(look_back, jnp.zeros(ENVS), (errors, ended), reverse=True)

    def loss(weights):
        logits, predicted = network(weights, states)
        chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), actions[..., None], -1)[..., 0]
        return jnp.mean((predicted - values - advantages) ** 2 - chosen * advantages)

    adam = adam_step(number, jax.grad(loss)(weights), adam)
    return (adam, *game, keys[0]), (returns.sum(), ended.sum())


def train(run, first):
    """Also returns the mean return of the episodes that ended meanwhile."""
    run, (returns, episodes) = jax.lax.scan(update, run, first + jnp.arange(UPDATES_PER_ROW))
    return run, returns.sum() / episodes.sum()


runs = jax.jit(jax.vmap(begin))(jnp.array(arguments.seeds))
train_all = jax.jit(jax.vmap(train, in_axes=(0, None)))
with Path("log.csv").open("w", buffering=1) as log:
    print("seed,step,return", file=log)
    for row in range(arguments.steps // STEPS_PER_ROW):
        runs, returns = train_all(runs, row * UPDATES_PER_ROW)
        for seed, score in zip(arguments.seeds, returns.tolist(), strict=True):
            print(seed, (row + 1) * STEPS_PER_ROW, score, sep=",", file=log)
