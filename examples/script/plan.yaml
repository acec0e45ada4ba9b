study: baselines                  # also the name of its folder under results/
question: Does subtracting a baseline from the returns help REINFORCE?
learner:
  kind: command                   # {plan} is this folder; each run starts in an empty one
  run: python {plan}/reinforce.py --env-id {task} --seed {seed} --total-timesteps {budget}
  scores: {files: episodes.csv, key: episodic_return, final: 10%}   # or TensorBoard's event files
suite: [CartPole-v1]              # what {task} stands for
arms:
  plain: {}
  baseline: {learner: {arguments: [--baseline]}}
seeds: [1, 2, 3, 4, 5, 6]
budget: 50k
hypotheses:                       # `rltrials register` freezes all this, and the script's hash
  - {id: H1, arm: baseline, beats: plain}
