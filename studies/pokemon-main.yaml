# yaml-language-server: $schema=../plan.schema.json
# The main Pokemon Red study. It needs your ROM, and the states s1 and s2 from `rltrials play`.
# See docs/studies/pokemon-red.md.
study: pokemon-main
question: >-
  With compute and network size equal, from which observation does an agent learn the way to the
  Boulder Badge soonest?

environment:
  kind: gameboy
  game: pokemon_red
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
  pixel: {environment: {observation: pixel}}
  symbolic: {environment: {observation: symbolic, symbols: [features, flags, counts, tiles]}}
  hybrid:
    environment: {observation: hybrid, symbols: [features, flags, counts, tiles]}
    learner: {match_size: true}
  tiles_only: {environment: {observation: symbolic, symbols: [tiles]}}
  state_only: {environment: {observation: symbolic, symbols: [features, flags, counts]}}
baselines: [random]

# Each arm's winner replaces the learner's values of these settings.
tuning:
  trials: 50
  parallel: 5
  budget: 5M
  seed: 1000
  metric: progress
  environment: {start: s1_post_starter, start_sampling: uniform}
  space:
    learning_rate: {low: 3e-5, high: 1e-3, log: true}
    ent_coef: {low: 1e-3, high: 5e-2, log: true}
    rnd_coef: {low: 1e-2, high: 1, log: true}
    gamma: [0.99, 0.997, 0.999]
    n_epochs: [2, 4, 8]

seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
stages: 8
budget: 100M
snapshots: 20
evaluation: {episodes: 20, seed: 42, actions: sampled}

metric: progress
analysis: {improvement: 0.75} # the probability of improvement that a win must exceed
hypotheses:
  - {id: H1, arm: symbolic, beats: pixel, score: area}
  - {id: H2, arm: hybrid, equivalent_to: symbolic, score: area, margin: 0.1}
  - {id: H3, arm: tiles_only, beats: state_only, score: area}

resources:
  train: {gpu: 1, threads: 8, mem_mb: 16_000, runtime: 720}
  evaluate: {gpu: 0, threads: 1, mem_mb: 8000, runtime: 240}
  checkpoint_seconds: 300
