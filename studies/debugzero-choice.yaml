# yaml-language-server: $schema=../plan.schema.json
# Does a 135M model get better at fixing bugs, and does it help to plant them too?
# See docs/studies/debugzero.md. The settings were chosen with `pilot: true`, which leaves out the
# held-out functions, on training seeds from 3000 up and evaluation seed 3000.
study: debugzero-choice
question: >-
  Does GRPO raise the share of bugs that a model fixes in functions it has not seen, and does
  self-play beat training on a fixed bank of bugs?

environment:
  kind: debugzero
  answer: choice # among the function's bodies after each edit that fits
  obfuscate: true # with names and docstrings, the untrained model fixes nearly every bug
  episodes_per_function: 3

learner:
  kind: grpo
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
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
budget: 48 # groups, that is, prompts, of both roles together
snapshots: 1
evaluation: {episodes: all, seed: 43, actions: greedy}
analysis: {over: seeds_and_questions} # a question is a held-out function

metric: pass_rate
hypotheses:
  - {id: H1, arm: self_play, beats: random_edit}
  - {id: H2, arm: self_play, beats: counting_rule}
  - {id: H3, arm: self_play, beats: base}
  - {id: H4, arm: bank_only, beats: base}
  - {id: H5, arm: self_play, beats: bank_only}

resources:
  train: {threads: 1, mem_mb: 5000, runtime: 30}
  evaluate: {threads: 1, mem_mb: 3000, runtime: 15}
