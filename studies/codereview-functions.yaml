# yaml-language-server: $schema=../plan.schema.json
# Can REINFORCE learn to review code? See docs/studies/codereview.md.
# `frozen` is the same learner at rate 0: whatever it seems to gain is not learning.
# The rate and the budget were chosen with `pilot: true`, which never meets a held-out function,
# on training seeds 1000 and 1001 and evaluation seed 777.
study: codereview-functions
question: >-
  Does REINFORCE learn to review functions that it has not seen, and does it learn more than to
  trust the one test case that it is shown?

environment: {kind: codereview, functions: bundled, episodes_per_function: 40}
learner: {kind: reinforce, learning_rate: 0.3}

arms:
  reinforce: {}
  frozen: {learner: {learning_rate: 0}}
baselines: [random, best_constant, follow_case]

seeds: [11, 12, 13, 14, 15, 16, 17, 18, 19, 20]
budget: 18_000 # steps, three to a review
snapshots: 3
evaluation: {episodes: all, seed: 43, actions: greedy}
analysis: {over: seeds_and_questions} # a question is a held-out function

metric: return
hypotheses:
  - {id: H1, arm: reinforce, beats: frozen}
  - {id: H2, arm: reinforce, beats: best_constant}
  - {id: H3, arm: reinforce, beats: follow_case}

resources:
  train: {threads: 1, mem_mb: 500, runtime: 5}
  evaluate: {threads: 1, mem_mb: 500, runtime: 5}
