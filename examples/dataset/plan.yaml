study: who-has-it
question: Does GRPO teach a small model to answer with the right name, and does a random reward?
environment:
  kind: dataset
  train: train.jsonl              # make_data.py wrote both files
  test: test.jsonl
  group_by: story                 # the two questions on a story count as one piece of evidence
  rewards: {"rewards:correct": 1, "rewards:named": 0}   # in rewards.py; a weight of 0 only measures
learner: {kind: grpo, model: HuggingFaceTB/SmolLM2-135M-Instruct,
          max_new_tokens: 2, groups: 2, learning_rate: 3e-4}
arms: {grpo: {}, random_reward: {environment: {training_rewards: random}}}
baselines: [base]                 # the untrained model
seeds: [1, 2, 3, 4, 5, 6, 7]
budget: 24                        # prompts that each run trains on, with 8 answers to each
snapshots: 1
evaluation: {samples: 4, pass_at: [4]}   # besides one greedy answer to every test row
metric: correct
hypotheses:
  - {id: H1, arm: grpo, beats: base}
  - {id: H2, arm: grpo, beats: random_reward}
