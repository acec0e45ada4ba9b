# It needs rltrials[atari]. Papers train for 10M steps: try `--config budget=1024` first.
study: atari
question: Does PPO score higher than DQN on Atari games?
environment: {kind: gymnasium, preset: atari}
learner: {kind: sb3, policy: CnnPolicy}
suite: [ALE/Pong-v5, ALE/Breakout-v5]
reference_scores: atari # human-normalised
arms:
  dqn: {learner: {algorithm: dqn, options: {buffer_size: 100_000}}}
  ppo: {learner: {algorithm: ppo, n_envs: 8, options: {n_steps: 128, n_epochs: 4, batch_size: 256}}}
seeds: [1, 2, 3, 4, 5]
budget: 10M
evaluation: {episodes: 10, actions: sampled}
hypotheses:
  - {id: H1, arm: ppo, beats: dqn}
resources: {train: {mem_mb: 8000}}
