# yaml-language-server: $schema=../plan.schema.json
# This plan is from rltrials 0.1.0, and boardsim-factorial.yaml replaces it.
# Can a 135M model learn to run a company? See docs/studies/boardsim.md.
# The arms share the learner's settings and the budget. `original` trains as the notebook that this
# game comes from did: on the first round only, for a reward that mostly pays for votes and a sale.
# The settings were chosen on training seeds from 1000 up and evaluation seed 777.
study: boardsim
question: >-
  Does GRPO raise a small model's profitability in BoardSim when it trains on every round and is
  paid in profitability, and does that beat the original set-up?

environment:
  kind: boardsim
  prompt: brief # only the event and its three options
  shuffle_options: true
  pitch_scorer: minilm

learner:
  kind: grpo
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
  constrain: true # a model this small cannot copy an option by itself
  train_on: choice # one forward pass serves a whole group; only the final evaluation pitches
  max_new_tokens: 12
  groups: 4
  group_size: 16
  temperature: 2
  entropy_coef: 0.7
  scale_rewards: none
  learning_rate: 2e-4
  schedule: linear

arms:
  original:
    environment: {reward: original}
    learner: {rounds: first}
  aligned:
    environment: {reward: aligned}
    learner: {rounds: all}
baselines: [base, random, always_first, follow_board, best_table]

seeds: [1, 2, 3, 4, 5, 6, 7]
budget: 240 # groups, that is, prompts
snapshots: 2
evaluation: {episodes: 200, seed: 42, actions: greedy}

metric: profitability
hypotheses:
  - {id: H1, arm: aligned, beats: base}
  - {id: H2, arm: aligned, beats: original}
  - {id: H3, arm: original, beats: base}

resources:
  train: {threads: 1, mem_mb: 3000, runtime: 30}
  evaluate: {threads: 1, mem_mb: 3000, runtime: 15}
