# yaml-language-server: $schema=../plan.schema.json
# DebugZero at the scale of the original: a 3B code model in 4 bits that writes whole functions.
# Only a small form of this plan has been run, on a CPU, and its settings are not tuned. Pilot it
# with `environment.pilot: true` and other seeds before you register it. See docs/studies/debugzero.md.
# With `functions: humaneval`, raise `max_new_tokens`: a fifth of those exceed 256 tokens.
study: debugzero-gpu
question: >-
  At the original's scale, does GRPO raise the share of bugs mended in unseen functions, and does
  self-play beat training on a fixed bank of bugs?

environment:
  kind: debugzero
  answer: function
  trials: 4

learner:
  kind: grpo
  model: Qwen/Qwen2.5-Coder-3B-Instruct
  quantization: nf4
  precision: bf16 # fp16 on a T4. A V100 also needs torch's cu126 build
  optimizer: adamw_8bit
  lora_rank: 16
  lora_alpha: 16
  max_new_tokens: 256
  groups: 2
  group_size: 4
  learning_rate: 2e-5

arms:
  self_play:
    environment: {proposer_share: 0.33, pool_share: 0.5}
  bank_only:
    environment: {proposer_share: 0}
baselines: [base, random_edit]

seeds: [1, 2, 3, 4, 5, 6, 7]
budget: 400 # groups, that is, prompts, of both roles together
snapshots: 4
evaluation: {episodes: 288, seed: 42, actions: greedy}

metric: pass_rate
hypotheses:
  - {id: H1, arm: self_play, beats: base}
  - {id: H2, arm: bank_only, beats: base}
  - {id: H3, arm: self_play, beats: bank_only}

device: cuda
resources:
  train: {threads: 4, mem_mb: 24000, runtime: 240, gpu: 1}
  evaluate: {threads: 4, mem_mb: 24000, runtime: 240, gpu: 1}
