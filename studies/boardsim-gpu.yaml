# yaml-language-server: $schema=../plan.schema.json
# BoardSim at the scale of the notebook that it comes from: the full prompt, free answers, and
# pitches that are trained. Only a small form of this plan has been run, on a CPU, and its settings
# are not tuned. Pilot it on other seeds before you register it. See docs/studies/boardsim.md.
study: boardsim-gpu
question: >-
  At the original's scale, does training on every round for profitability beat the untrained model
  and the original set-up?

environment:
  kind: boardsim
  prompt: full
  shuffle_options: true
  pitch_scorer: minilm

learner:
  kind: grpo
  model: Qwen/Qwen3-0.6B
  chat_options: {enable_thinking: false}
  quantization: nf4
  precision: bf16 # fp16 on a T4. A V100 also needs torch's cu126 build
  optimizer: adamw_8bit
  lora_rank: 32
  lora_alpha: 64
  max_new_tokens: 80
  top_p: 0.95
  groups: 4
  group_size: 4
  learning_rate: 5e-5 # the notebook's 5e-6 is too low for so few updates

arms:
  original:
    environment: {reward: original}
    learner: {rounds: first}
  aligned:
    # In points of profitability, so that leaving a round to the board does not pay.
    environment: {reward: aligned, invalid_penalty: 5}
    learner: {rounds: all}
baselines: [base, random, always_first, follow_board, best_table]

seeds: [1, 2, 3, 4, 5, 6, 7]
budget: 800 # groups, that is, prompts
snapshots: 4
evaluation: {episodes: 100, seed: 42, actions: greedy}

metric: profitability
hypotheses:
  - {id: H1, arm: aligned, beats: base}
  - {id: H2, arm: aligned, beats: original}
  - {id: H3, arm: original, beats: base}

device: cuda
resources:
  train: {threads: 4, mem_mb: 16000, runtime: 240, gpu: 1}
  evaluate: {threads: 4, mem_mb: 16000, runtime: 240, gpu: 1}
