study: gae
question: Does an actor-critic learn CartPole sooner with GAE than with one-step advantages?
learner:
  kind: command
  run: "{plan}/.venv/bin/python {plan}/train.py --seeds {seeds} --steps {budget}"
  scores: {files: log.csv, key: return, final: last}
arms:
  gae: {learner: {options: {gae-lambda: 0.95}}}
  one-step: {learner: {options: {gae-lambda: 0}}}
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
budget: 200k
snapshots: 10
hypotheses:
  - {id: H1, arm: gae, beats: one-step, score: area}
