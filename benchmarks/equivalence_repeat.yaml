# yaml-language-server: $schema=../plan.schema.json
# equivalence.yaml again, on CartPole alone and with fresh seeds. See docs/benchmarks.md.
study: repeat
question: With the same settings, do `ppo` and Stable-Baselines3's PPO reach the same returns?

environment: {kind: gymnasium}
suite: {CartPole-v1: {}}
baselines: []

arms:
  ours:
    learner:
      kind: ppo
      n_envs: 8
      n_steps: 128
      batch_size: 128
      n_epochs: 8
      learning_rate: 1e-3
      vector_encoder: none
      net_arch: [64, 64]
  library:
    learner:
      kind: sb3
      algorithm: ppo
      n_envs: 8
      options: {n_steps: 128, batch_size: 128, n_epochs: 8, learning_rate: 1e-3}

seeds: [101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115, 116, 117, 118,
        119, 120, 121, 122, 123, 124, 125, 126, 127, 128, 129, 130, 131, 132, 133, 134,
        135, 136, 137, 138, 139, 140, 141, 142, 143, 144, 145, 146, 147, 148, 149, 150,
        151, 152, 153, 154, 155, 156, 157, 158, 159, 160, 161, 162, 163, 164, 165, 166,
        167, 168, 169, 170, 171, 172, 173, 174, 175, 176, 177, 178, 179, 180]
budget: 20_480
snapshots: 4
evaluation: {episodes: 8, actions: sampled}

analysis: {score: area}
hypotheses:
  - {id: H1, arm: ours, equivalent_to: library, margin: 40}
