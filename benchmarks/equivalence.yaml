# yaml-language-server: $schema=../plan.schema.json
# Whether our PPO learns as that of Stable-Baselines3 does. See docs/benchmarks.md.
study: equivalence
question: With the same settings, do `ppo` and Stable-Baselines3's PPO reach the same returns?

environment: {kind: gymnasium}
suite: {CartPole-v1: {}, Hopper-v5: {}} # each has its own hypothesis, so scores stay raw

arms:
  ours:
    learner:
      kind: ppo
      n_envs: 8
      n_steps: 128
      batch_size: 128
      n_epochs: 8
      learning_rate: 1e-3
      vector_encoder: none
      net_arch: [64, 64]
  library:
    learner:
      kind: sb3
      algorithm: ppo
      n_envs: 8
      options: {n_steps: 128, batch_size: 128, n_epochs: 8, learning_rate: 1e-3}

# The runs end while they still improve, since any working learner reaches CartPole's ceiling.
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20,
        21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40]
budget: 20_480
snapshots: 4
evaluation: {episodes: 8, actions: sampled}

# In a pilot of `ours` on seeds 2001 to 2012, a run's mean return over its snapshots was 272 on
# CartPole and 187 on Hopper, with standard deviations of 46 and 10. Each margin is about that.
analysis: {score: area}
hypotheses:
  - {id: H1, arm: ours, equivalent_to: library, tasks: [CartPole-v1], margin: 40}
  - {id: H2, arm: ours, equivalent_to: library, tasks: [Hopper-v5], margin: 10}
