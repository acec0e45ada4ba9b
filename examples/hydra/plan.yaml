study: cliff
environment: {kind: external, metrics: {falls: {label: Falls per episode, lower_is_better: true, best: 0}}}
learner:
  kind: command
  run: "{plan}/.venv/bin/python {plan}/train.py seed={seed} steps={budget}"
  option_format: "{key}={value}"
  scores: {files: log.jsonl, key: train/return, final: 20%, metrics: {falls: train/falls}}
factors:
  algo: {q: {learner: {options: {algo: q_learning}}}, sarsa: {learner: {options: {algo: sarsa}}}}
  epsilon:
    fixed: {learner: {options: {explore.anneal: false}}}
    annealed: {learner: {options: {explore.anneal: true}}}
tuning: {trials: 4, budget: 20k, space: {options.algo.lr: {low: 0.1, high: 0.6, log: true}}}
seeds: [1, 2, 3, 4, 5, 6]
budget: 20k
snapshots: 10
hypotheses:
  - {id: H1, factor: algo, level: sarsa, beats: q}
  - {id: H2, arm: sarsa-fixed, beats: q-fixed, metric: falls}
  - {id: H3, interaction: [algo, epsilon]}
