# yaml-language-server: $schema=../plan.schema.json
# Six scores that the RL Baselines3 Zoo publishes, with its settings. See docs/studies/zoo.md.
study: zoo
question: Do the Zoo's settings reach the Zoo's published scores when rltrials runs them?

environment: {kind: gymnasium}
learner: {kind: sb3}

# `high` is the Zoo's score, so a normalised score of 1 matches it.
suite:
  ppo-cartpole:
    environment: {id: CartPole-v1}
    learner: {algorithm: ppo, zoo: zoo/ppo.yml}
    budget: 100k
    low: random
    high: 500
  ppo-pendulum:
    environment: {id: Pendulum-v1}
    learner: {algorithm: ppo, zoo: zoo/ppo.yml}
    budget: 100k
    low: random
    high: -172
  sac-pendulum:
    environment: {id: Pendulum-v1}
    learner: {algorithm: sac, zoo: zoo/sac.yml}
    low: random
    high: -157
  td3-pendulum:
    environment: {id: Pendulum-v1}
    learner: {algorithm: td3, zoo: zoo/td3.yml}
    low: random
    high: -152
  sac-mountaincar:
    environment: {id: MountainCarContinuous-v0}
    learner: {algorithm: sac, zoo: zoo/sac.yml}
    budget: 50k
    low: random
    high: 94.7
  dqn-acrobot:
    environment: {id: Acrobot-v1}
    learner: {algorithm: dqn, zoo: zoo/dqn.yml}
    budget: 100k
    low: random
    high: -76.6

arms: {zoo: {}}
seeds: [1, 2, 3]
budget: 20k
evaluation: {episodes: 100}
hypotheses:
  - {id: H1, arm: zoo, beats: random}
