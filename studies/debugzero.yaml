# yaml-language-server: $schema=../plan.schema.json
# This plan is from rltrials 0.1.0, and debugzero-choice.yaml replaces it.
# Does a 135M model get better at mending bugs, and does it help to plant them too?
# See docs/studies/debugzero.md. The settings were chosen with `pilot: true`, which leaves out the held-out
# functions, on training seeds from 1000 up and evaluation seed 777.
study: debugzero
question: >-
  Does GRPO raise the share of bugs that a small model mends in functions it has not seen, and does
  self-play beat training on a fixed bank of bugs?

environment:
  kind: debugzero
  answer: line

learner:
  kind: grpo
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
  constrain: true # only which line is quoted; the new line is free text
  max_new_tokens: 28
  groups: 3
  group_size: 8
  temperature: 0.7
  learning_rate: 8e-4
  schedule: linear
  evaluation_batch: 12 # larger batches cost more on a CPU

arms:
  self_play:
    environment: {proposer_share: 0.2, pool_share: 0.25, trials: 6}
  bank_only:
    environment: {proposer_share: 0}
baselines: [base, random_edit]

seeds: [1, 2, 3, 4, 5, 6, 7]
budget: 30 # groups, that is, prompts, of both roles together
snapshots: 1
evaluation: {episodes: 72, seed: 42, actions: greedy} # three bugs in each held-out function

metric: pass_rate
hypotheses:
  - {id: H1, arm: self_play, beats: base}
  - {id: H2, arm: bank_only, beats: base}
  - {id: H3, arm: self_play, beats: bank_only}

resources:
  train: {threads: 1, mem_mb: 4000, runtime: 30}
  evaluate: {threads: 1, mem_mb: 3000, runtime: 15}
