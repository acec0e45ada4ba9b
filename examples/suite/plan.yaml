study: classic                    # also the name of its folder under results/
question: Does PPO learn classic control tasks better than A2C on a small budget?

environment: {kind: gymnasium}
learner: {kind: sb3}              # any algorithm of Stable-Baselines3 or sb3-contrib

suite:                            # each name is a Gymnasium id, and gets a run for each arm and seed
  CartPole-v1: {low: random, high: 500}             # normalised so that low is 0 and high is 1
  Acrobot-v1: {low: -500, high: -80, budget: 20_480}  # a task may also set `environment`, `learner`

arms:
  ppo: {learner: {algorithm: ppo, options: {n_steps: 512}}}
  a2c: {learner: {algorithm: a2c, options: {n_steps: 8}}}

seeds: [1, 2, 3, 4, 5]
budget: 10_240                    # training steps of each run
evaluation: {episodes: 10}

hypotheses:                       # `rltrials register` freezes all this before you see a result
  - {id: H1, arm: ppo, beats: a2c}
