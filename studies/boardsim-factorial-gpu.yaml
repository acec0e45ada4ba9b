# yaml-language-server: $schema=../plan.schema.json
# The design of boardsim-factorial.yaml, with a larger model and budget. It has never run, and its
# settings are not tuned. Pilot it on other seeds before you register it. See
# docs/studies/boardsim.md.
study: boardsim-factorial-gpu
question: >-
  How much do the reward and the rounds that are trained on each matter in BoardSim, and does what
  GRPO learns carry over to wordings that it has never seen?

environment:
  kind: boardsim
  prompt: choice # only the event and its three options, and no pitch
  probe: false
  held_out_wordings: true

learner:
  kind: grpo
  model: Qwen/Qwen3-0.6B
  chat_options: {enable_thinking: false}
  precision: bf16 # fp16 on a T4
  constrain: true
  groups: 4
  group_size: 8
  temperature: 2
  entropy_coef: 0.7
  scale_rewards: none
  learning_rate: 2e-4
  schedule: linear

factors:
  reward:
    original: {environment: {reward: original}}
    aligned: {environment: {reward: aligned}}
  rounds:
    first: {learner: {rounds: first}}
    all: {learner: {rounds: all}}
arms:
  table: {crossed: false, environment: {reward: aligned}, learner: {kind: table}}
baselines: [base, random, follow_board, best_table]

seeds: [11, 12, 13, 14, 15, 16, 17]
budget: 800 # groups, that is, prompts
snapshots: 4
evaluation: {episodes: 150, seed: 43, actions: greedy}

metric: profitability
hypotheses:
  - {id: H1, factor: reward, level: aligned, beats: original}
  - {id: H2, factor: rounds, level: all, beats: first}
  - {id: H3, interaction: [reward, rounds]}
  - {id: H4, arm: aligned-all, beats: table}
  - {id: H5, arm: aligned-all, beats: table, metric: held_out_profitability}
  - {id: H6, arm: aligned-all, beats: base, metric: held_out_profitability}

device: cuda
resources:
  train: {threads: 4, mem_mb: 16000, runtime: 240, gpu: 1}
  evaluate: {threads: 4, mem_mb: 16000, runtime: 240, gpu: 1}
