# yaml-language-server: $schema=../plan.schema.json
# The design of debugzero-choice.yaml, with a larger model and budget. It has never run, and its
# settings are not tuned. Pilot it with `environment.pilot: true` and other seeds before you
# register it. See docs/studies/debugzero.md.
study: debugzero-choice-gpu
question: >-
  Does GRPO raise the share of bugs that a model fixes in functions it has not seen, and does
  self-play beat training on a fixed bank of bugs?

environment:
  kind: debugzero
  answer: choice # among the function's bodies after each edit that fits
  obfuscate: true
  episodes_per_function: 8

learner:
  kind: grpo
  model: Qwen/Qwen2.5-Coder-0.5B
  precision: bf16 # fp16 on a T4
  constrain: true
  choose_by: likelihood
  chat_template: false
  temperature: 3 # at 1, most groups would hold one answer sixteen times
  groups: 1
  group_size: 16
  accumulation: 2
  scale_rewards: none
  learning_rate: 1e-4
  schedule: linear

arms:
  self_play:
    environment: {proposer_share: 0.25}
  bank_only:
    environment: {proposer_share: 0}
baselines: [base, random_edit, counting_rule, test_guided_search]

seeds: [11, 12, 13, 14, 15, 16, 17]
budget: 2000 # groups, that is, prompts, of both roles together
snapshots: 4
evaluation: {episodes: all, seed: 43, actions: greedy}
analysis: {over: seeds_and_questions} # a question is a held-out function

metric: pass_rate
hypotheses:
  - {id: H1, arm: self_play, beats: random_edit}
  - {id: H2, arm: self_play, beats: counting_rule}
  - {id: H3, arm: self_play, beats: base}
  - {id: H4, arm: bank_only, beats: base}
  - {id: H5, arm: self_play, beats: bank_only}

device: cuda
resources:
  train: {threads: 4, mem_mb: 24000, runtime: 240, gpu: 1}
  evaluate: {threads: 4, mem_mb: 24000, runtime: 240, gpu: 1}
