# yaml-language-server: $schema=../plan.schema.json
# Which parts of the hybrid agent matter? It needs your ROM, and the states s1 and s2.
# See docs/studies/pokemon-red.md.
study: pokemon-ablations
question: Does the hybrid agent get less far in Pokemon Red without any one of its parts?

environment:
  kind: gameboy
  game: pokemon_red
  observation: hybrid
  symbols: [features, flags, counts, tiles]
  start: [s0_post_intro, s1_post_starter, s2_pre_brock]
  start_sampling: least_visited
  evaluation_starts: [s0_post_intro]
  max_steps: 15_000
  frame_stack: 4
  frames_per_action: 24
  frames_held: 8
  rewards: {flag: 1, tile: 3, map: 50, level: 15, badge: 100, time: 0.0005, faint: 20}

learner:
  kind: recurrent_ppo
  n_envs: 8
  match_size: true
  n_steps: 500
  batch_size: 2000
  n_epochs: 4
  learning_rate: 2.5e-4
  gamma: 0.997
  ent_coef: 0.01
  rnd_coef: 0.1
  normalize_rewards: true
  channels: [32, 64, 64]
  features_dim: 256
  lstm_hidden_size: 256
  net_arch: [256, 128]
  activation_fn: relu

arms:
  full: {}
  no_memory: {learner: {core: mlp}}
  no_novelty: {learner: {rnd_coef: 0}}
  one_frame: {environment: {frame_stack: 1}}
  uniform_starts: {environment: {start_sampling: uniform}}
  no_flags: {environment: {symbols: [features, counts, tiles]}}
baselines: [random]

seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
stages: 8
budget: 50M
snapshots: 10
evaluation: {episodes: 20, seed: 42, actions: sampled}

metric: progress
analysis: {improvement: 0.75} # the probability of improvement that a win must exceed
hypotheses:
  - {id: A1, arm: full, beats: no_memory, score: area}
  - {id: A2, arm: full, beats: no_novelty, score: area}
  - {id: A3, arm: full, beats: one_frame, score: area}
  - {id: A4, arm: full, beats: uniform_starts, score: area}
  - {id: A5, arm: full, beats: no_flags, score: area}

resources:
  train: {gpu: 1, threads: 8, mem_mb: 16_000, runtime: 720}
  evaluate: {gpu: 0, threads: 1, mem_mb: 8000, runtime: 240}
  checkpoint_seconds: 300
