study: bandit
question: Does REINFORCE find the lever that pays best?
environment: {kind: bandit, chances: [0.1, 0.2, 0.9]}
learner: {kind: reinforce}
arms:
  learning: {}
seeds: [1, 2, 3, 4, 5]
budget: 600
evaluation: {episodes: 100, actions: greedy}
hypotheses:
  - {id: H1, arm: learning, beats: random}
