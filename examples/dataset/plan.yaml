study: animals
question: Does GRPO teach a small model a rule that holds for words it was never trained on?
environment:
  kind: dataset
  train: train.jsonl              # make_data.py wrote both files
  test: test.jsonl
  group_by: answer                # the three questions on an animal count as one piece of evidence
  rewards: {"rewards:correct": 1, "rewards:offered": 0}   # in rewards.py; a weight of 0 only measures
learner: {kind: grpo, model: HuggingFaceTB/SmolLM2-135M-Instruct, chat_template: false,
          max_new_tokens: 1, groups: 4, learning_rate: 2e-4}   # it adds one word to the prompt
arms: {grpo: {}, random_reward: {environment: {training_rewards: random}}}
baselines: [base]                 # the untrained model
seeds: [1, 2, 3, 4, 5, 6, 7, 8]
budget: 64                        # prompts that each run trains on, with 8 answers to each
snapshots: 1
evaluation: {samples: 4, pass_at: [4]}   # besides one greedy answer to every test row
metric: correct
hypotheses:
  - {id: H1, arm: grpo, beats: base}
  - {id: H2, arm: grpo, beats: random_reward}
