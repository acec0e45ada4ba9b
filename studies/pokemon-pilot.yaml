# yaml-language-server: $schema=../plan.schema.json
# The pilot of the Pokemon Red study. It needs your own cartridge's ROM, and no save state.
# Three seeds can describe, and cannot give a verdict. See docs/studies/pokemon-red.md.
study: pokemon-pilot
question: How far do pixel, symbolic and hybrid agents get in Pokemon Red in 10M steps?

environment:
  kind: gameboy
  game: pokemon_red
  start: s0_post_intro
  max_steps: 15_000
  frame_stack: 4
  frames_per_action: 24
  frames_held: 8
  rewards: {flag: 1, tile: 3, map: 50, level: 15, badge: 100, time: 0.0005, faint: 20}

learner:
  kind: recurrent_ppo
  n_envs: 4
  n_steps: 500
  batch_size: 1000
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
baselines: [random]

seeds: [42, 123, 456]
budget: 10M
snapshots: 5
evaluation: {episodes: 20, seed: 42, actions: sampled}
metric: progress
analysis: {improvement: 0.75} # the probability of improvement that a win must exceed

resources:
  train: {gpu: 1, threads: 4, mem_mb: 16_000, runtime: 720}
  evaluate: {gpu: 0, threads: 1, mem_mb: 8000, runtime: 240}
  checkpoint_seconds: 300
