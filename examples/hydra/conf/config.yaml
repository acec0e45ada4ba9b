defaults:
  - algo: q_learning
  - _self_

seed: 0
steps: 20000
env:
  size: [12, 4]
  max_steps: 200
explore:
  epsilon: 0.2
  anneal: false
