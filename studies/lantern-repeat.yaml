# yaml-language-server: $schema=../plan.schema.json
# The default study again, on fresh seeds and in stages. See docs/studies/observations.md.
study: lantern-repeat
question: >-
  Does a Game Boy agent get further, and get there sooner, from the screen, from variables in the
  game's memory, or from both?

environment:
  kind: gameboy
  game: lantern # the bundled Lantern Quest
  max_steps: 509
  frames_per_action: 12 # this game settles within 12 frames of a press
  frames_held: 4

# These settings are the same for every arm. They were chosen in pilots on seeds from 2001 up.
learner:
  kind: recurrent_ppo
  n_envs: 8
  n_steps: 128
  batch_size: 128
  n_epochs: 4
  learning_rate: 1e-3
  schedule: linear
  gamma: 0.95
  gae_lambda: 0.9
  ent_coef: 0.06 # at 0.03, more of the pilots settled for a part of the quest
  normalize_observations: true
  normalize_rewards: true

# An arm overrides any part of `environment` or `learner`.
arms:
  pixel: {environment: {observation: pixel}}
  symbolic: {environment: {observation: symbolic}}
  hybrid: {environment: {observation: hybrid}}
baselines: [random]

seeds: [11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22,
  23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34]
stages: 8
budget: 153_600 # training steps of each run
snapshots: 10 # evenly spaced policies to evaluate; the last is the final one
evaluation: {episodes: 8, seed: 43, actions: sampled}

# How far an agent gets, and how soon. Each hypothesis can also end with the verdict `worse`.
metric: progress
hypotheses:
  - {id: H1, arm: hybrid, beats: pixel}
  - {id: H2, arm: hybrid, beats: symbolic}
  - {id: H3, arm: symbolic, beats: pixel}
  - {id: H4, arm: hybrid, faster_than: pixel, reaches: 0.9, step_share: 1}
  - {id: H5, arm: hybrid, faster_than: symbolic, reaches: 0.9, step_share: 1}
  - {id: H6, arm: symbolic, faster_than: pixel, reaches: 0.9, step_share: 1}

# Where it runs. Changing these retrains nothing and needs no amendment: see docs/guides/clusters.md.
device: auto # the CPU, unless GPUs are declared here or offered with `--resources gpu=N`
resources:
  train: {threads: 1, mem_mb: 1500, runtime: 20}
  evaluate: {threads: 1, mem_mb: 1500, runtime: 10}
