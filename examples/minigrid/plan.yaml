# It needs rltrials[minigrid].
study: minigrid
question: Does PPO find the goal more often than random play?
environment:
  kind: gymnasium
  wrappers: ["minigrid.wrappers:ImgObsWrapper", FlattenObservation]
learner: {kind: sb3, algorithm: ppo, n_envs: 8, options: {n_steps: 128}}
suite:
  MiniGrid-Empty-Random-5x5-v0: {low: 0, high: 1}
  MiniGrid-DoorKey-5x5-v0: {low: 0, high: 1}
arms: {ppo: {}}
seeds: [1, 2, 3, 4, 5]
budget: 100k
hypotheses:
  - {id: H1, arm: ppo, beats: random}
