# Laid under each plan below.
all:
  arms: {only: {}}
  baselines: []
  seeds: [1]
  snapshots: 1
  evaluation: {episodes: 2}
  device: cpu
  resources: {checkpoint_seconds: 0}

finished:
  question: Does a table learn the way?
  environment: {kind: "corridor:Corridor", size: 6, name: long, label: Hall, notes: a, files: [b]}
  rom: prize.txt
  learner: {kind: "corridor:Table"}
  arms: {learning: {}, frozen: {learner: {rate: 0}}}
  baselines: [random, left]
  seeds: [1, 2]
  budget: 100
  snapshots: 2
  evaluation: {episodes: 4}
  hypotheses: [{id: H1, arm: learning, beats: frozen}]

# The rest are killed midway.
table:
  environment:
    kind: gymnasium
    id: FrozenLake-v1
    tasks: {icy: {}, dry: {options: {is_slippery: false}}}
  learner: {kind: "corridor:Table", pause: 0.02}
  budget: 2000
  evaluation: {episodes: 20}

lantern:
  environment:
    kind: gameboy
    game: lantern
    observation: symbolic
    max_steps: 24
    start: [post_intro, post_companion]
    start_sampling: least_visited
  learner: &ppo
    kind: ppo
    n_envs: 2
    n_steps: 16
    batch_size: 32
    n_epochs: 1
    learning_rate: 0.01
    net_arch: [8]
    features_dim: 8
    vector_encoder: none
    normalize_observations: true
    normalize_rewards: true
  arms:
    plain: {}
    memory:
      environment: {observation: hybrid, frame_stack: 2}
      learner: {kind: recurrent_ppo, lstm_hidden_size: 8, rnd_coef: 0.1}
  budget: 320
  evaluation: {episodes: 2, actions: sampled}

tasks:
  environment:
    kind: gymnasium
    id: CartPole-v1
    max_episode_steps: 40
    tasks: {usual: {}, sparse: {options: {sutton_barto_reward: true}}}
  learner: *ppo
  budget: 1280
  evaluation: {episodes: 2, actions: greedy}

text:
  environment: {kind: "echo:Echo"}
  learner:
    kind: grpo
    model: ./model
    constrain: true
    lora_rank: 2
    group_size: 4
    learning_rate: 0.01
  budget: 24

review:
  environment: {kind: codereview, functions: bundled}
  learner: {kind: reinforce, n_steps: 100}
  budget: 6000
