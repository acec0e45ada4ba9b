# This plan has never run. Its sizes are guesses for eight GPUs of 80 GB, so try one seed with a
# small budget first. It needs rltrials[trl], vllm, and your own data and rewards.py beside it.
study: maths
question: Does supervised fine-tuning before GRPO help?
environment: {kind: dataset, train: train.jsonl, test: test.jsonl, rewards: ["rewards:correct"]}
learner:
  kind: trl
  model: Qwen/Qwen2.5-7B-Instruct
  processes: 8
  accelerate: fsdp.yaml
  lora: false
  precision: bf16
  gradient_checkpointing: true
  max_new_tokens: 1024
  evaluation_batch: 256
  options: {per_device_train_batch_size: 4, gradient_accumulation_steps: 8}
arms:
  sft:
    learner: {trainer: sft, learning_rate: 1e-5}
    budget: 4096
  sft_grpo:
    start_from: sft
    learner: &grpo {learning_rate: 1e-6, options: {use_vllm: true, vllm_gpu_memory_utilization: 0.3}}
  grpo:
    learner: *grpo
    budget: 20480
baselines: [base]
seeds: [1, 2, 3, 4, 5]
budget: 16384
snapshots: 2
evaluation: {serve: "vllm serve {model} --host 127.0.0.1 --port {port}"}
metric: correct
hypotheses:
  - {id: H1, arm: sft_grpo, beats: grpo}
resources:
  train: {gpu: 8, threads: 64, mem_mb: 500000, runtime: 720}
  evaluate: {gpu: 1, threads: 8, mem_mb: 64000, runtime: 480}
  checkpoint_seconds: 1800
