# It needs rltrials[mujoco]. Papers train for 1M steps: try `--config budget=2048` first.
study: mujoco
question: Does SAC learn to run better than PPO?
environment: {kind: gymnasium}
learner: {kind: sb3}
suite:
  Hopper-v5: {low: random, high: 3500}
  HalfCheetah-v5: {low: random, high: 12000}
arms:
  sac: {learner: {algorithm: sac}}
  ppo: {learner: {algorithm: ppo, normalize: true}}
seeds: [1, 2, 3, 4, 5]
budget: 1M
evaluation: {episodes: 10}
hypotheses:
  - {id: H1, arm: sac, beats: ppo}
