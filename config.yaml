# yaml-language-server: $schema=plan.schema.json
# The default study: what should an agent see of a Game Boy game? See docs/studies/observations.md.
#
# It is registered in lantern-memory.registration.json, so a change below is refused until you record
# it with `rltrials amend config.yaml --why TEXT`. For a study of your own, give it another name.
# Every key is listed in docs/reference/plan.md.
study: lantern-memory
question: Does a Game Boy agent learn faster from the game's memory than from its screen?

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
baselines: [random]

# By `rltrials power`, these seeds find a gain of 0.15 in 80% of studies. The pilot's gain was 0.19.
seeds: [101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112]
stages: 6 # the second six are trained only if the first leave the question open
budget: 92_160 # training steps of each run
snapshots: 6 # evenly spaced policies to evaluate; the last is the final one
evaluation: {episodes: 6, seed: 44, actions: sampled}

# The area is a run's mean progress over its snapshots, so learning sooner counts.
metric: progress
hypotheses:
  - {id: H1, arm: symbolic, beats: pixel, score: area}

# Where it runs. Changing these retrains nothing and needs no amendment: see docs/guides/clusters.md.
device: auto # the CPU, unless GPUs are declared here or offered with `--resources gpu=N`
resources:
  train: {threads: 1, mem_mb: 1500, runtime: 20}
  evaluate: {threads: 1, mem_mb: 1500, runtime: 10}
