# yaml-language-server: $schema=../plan.schema.json
# Which of two faults kept a model from learning BoardSim, and does it learn more than a look-up
# table? See docs/studies/boardsim.md. The pilots had training seeds from 3000 up and evaluation
# seed 3001, and never played the held-out wordings.
study: boardsim-factorial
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
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
  constrain: true # a model this small cannot copy an option by itself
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
budget: 180 # groups, that is, prompts
snapshots: 1
evaluation: {episodes: 150, seed: 43, actions: greedy}

metric: profitability
hypotheses:
  - {id: H1, factor: reward, level: aligned, beats: original}
  - {id: H2, factor: rounds, level: all, beats: first}
  - {id: H3, interaction: [reward, rounds]}
  - {id: H4, arm: aligned-all, beats: table}
  - {id: H5, arm: aligned-all, beats: table, metric: held_out_profitability}
  - {id: H6, arm: aligned-all, beats: base, metric: held_out_profitability}

resources:
  train: {threads: 1, mem_mb: 3000, runtime: 30}
  evaluate: {threads: 1, mem_mb: 3000, runtime: 15}
