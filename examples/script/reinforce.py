"""REINFORCE with a linear softmax policy, in one file. It knows nothing of rltrials."""

import argparse
import csv
from pathlib import Path

import gymnasium as gym
import numpy as np


def parse_args():
    parser = argparse.ArgumentParser()
    parser.add_argument("--env-id", default="CartPole-v1")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--total-timesteps", type=int, default=50_000)
    parser.add_argument("--learning-rate", type=float, default=0.002)
    parser.add_argument("--gamma", type=float, default=0.99)
    parser.add_argument("--baseline", action="store_true", help="subtract the recent mean return")
    return parser.parse_args()


def play_episode(env, weights, rng):
    """The rewards, and the gradient of each action's log-probability."""
    observation, _ = env.reset(seed=int(rng.integers(2**31)))
    rewards, gradients, done = [], [], False
    while not done:
        features = np.append(observation, 1.0)
        logits = weights @ features
        probabilities = np.exp(logits - logits.max())
        probabilities /= probabilities.sum()
        action = rng.choice(len(probabilities), p=probabilities)
        gradients.append(np.outer(np.eye(len(logits))[action] - probabilities, features))
        observation, reward, terminated, truncated, _ = env.step(action)
        rewards.append(float(reward))
        done = terminated or truncated
    return rewards, np.array(gradients)


def main():
    args = parse_args()
    env, rng = gym.make(args.env_id), np.random.default_rng(args.seed)
    weights = np.zeros((env.action_space.n, env.observation_space.shape[0] + 1))
    step, baseline = 0, 0.0
    with Path("episodes.csv").open("w", newline="", buffering=1) as file:
        log = csv.writer(file)
        log.writerow(["step", "episodic_return"])
        while step < args.total_timesteps:
            rewards, gradients = play_episode(env, weights, rng)
            returns = np.array(rewards)
            for t in reversed(range(len(rewards) - 1)):
                returns[t] += args.gamma * returns[t + 1]
            weights += args.learning_rate * np.tensordot(returns - baseline, gradients, axes=1)
            if args.baseline:
                baseline += 0.1 * (returns.mean() - baseline)
            step += len(rewards)
            log.writerow([step, sum(rewards)])
    np.save("weights.npy", weights)


if __name__ == "__main__":
    main()
