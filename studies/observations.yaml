# yaml-language-server: $schema=../plan.schema.json
# The default study of rltrials 0.1.0, kept so that its results still open. Its agents seldom finish
# the game, and the study `lantern` replaces it. See docs/studies/observations.md.
study: observations
question: >-
  On a small budget, does a Game Boy agent get further from the screen, from variables in the
  game's memory, or from both?

environment:
  kind: gameboy
  game: lantern # the bundled Lantern Quest
  max_steps: 256
  frames_per_action: 12 # this game settles within 12 frames of a press
  frames_held: 4

# Small networks, short rollouts and a short horizon learn within a minute. These settings were
# chosen on seed 1000 and evaluation seed 1000, and are the same for every arm.
learner:
  kind: recurrent_ppo
  n_envs: 8
  n_steps: 32
  batch_size: 128
  n_epochs: 4
  learning_rate: 1.5e-3
  gamma: 0.9
  gae_lambda: 0.8
  ent_coef: 0.02
  normalize_observations: true
  normalize_rewards: true

# An arm overrides any part of `environment` or `learner`.
arms:
  pixel: {environment: {observation: pixel}}
  symbolic: {environment: {observation: symbolic}}
  hybrid: {environment: {observation: hybrid}}
baselines: [random]

seeds: [1, 2, 3, 4, 5]
budget: 51_200 # training steps of each run
snapshots: 4 # evenly spaced policies to evaluate; the last is the final one
evaluation: {episodes: 20, seed: 42, actions: sampled}

metric: progress
hypotheses:
  - {id: H1, arm: symbolic, beats: pixel}
  - {id: H2, arm: pixel, beats: random}
  - {id: H3, arm: symbolic, beats: random}
  - {id: H4, arm: hybrid, beats: random}

# Where it runs. Changing these retrains nothing and needs no amendment: see docs/guides/clusters.md.
device: auto # the CPU, unless GPUs are declared here or offered with `--resources gpu=N`
resources:
  train: {threads: 1, mem_mb: 1500, runtime: 20}
  evaluate: {threads: 1, mem_mb: 1500, runtime: 10}
