# yaml-language-server: $schema=../plan.schema.json
# Transfer to maps that training never shows. It needs your ROM, and the states s1, s2 and s3.
# A training episode ends at the badge, which is what opens Route 3. See docs/studies/pokemon-red.md.
study: pokemon-transfer
question: Which observation carries an agent furthest past Pewter City, where it has never been?

environment:
  kind: gameboy
  game: pokemon_red
  start: [s0_post_intro, s1_post_starter, s2_pre_brock]
  start_sampling: least_visited
  evaluation_starts: [s3_post_brock]
  stop_at_badge: true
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
baselines: [random]

seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
stages: 8
budget: 30M
snapshots: 6
evaluation: {episodes: 20, seed: 42, actions: sampled}

metric: steps_to_mt_moon
analysis: {improvement: 0.75} # the probability of improvement that a win must exceed
hypotheses:
  - {id: H2b, arm: hybrid, beats: symbolic}
  - {id: H2c, arm: hybrid, beats: symbolic, metric: steps_to_route_3}

resources:
  train: {gpu: 1, threads: 8, mem_mb: 16_000, runtime: 720}
  evaluate: {gpu: 0, threads: 1, mem_mb: 8000, runtime: 240}
  checkpoint_seconds: 300
