# Laid under each plan below. write.py says which release ran which, and how far.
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

staged:
  <<: &script
    learner: &made_up
      kind: command
      run: python -S {plan}/made_up.py --seed {seed} --budget {budget}
      scores: {files: log.csv, key: score, final: 10%}
    seeds: [1, 2, 3, 4]
    budget: 1000
    snapshots: 4
    evaluation: null
  question: Which setting is better?
  arms:
    low: {learner: {options: {mean: 10}}}
    near: {learner: {options: {mean: 10.5}}}
    high: {learner: {options: {mean: 50}}}
  seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]
  stages: 4
  hypotheses:
    - {id: H1, arm: high, non_inferior_to: low, margin: 5}
    - {id: H2, arm: near, non_inferior_to: low, margin: 1.5}

imported:
  <<: *script
  arms:
    ours: {learner: {options: {mean: 50}}}
    theirs: {logs: {files: "theirs/{seed}/log.csv", key: score, final: 10%}}
  hypotheses: [{id: H1, arm: ours, beats: theirs}]

suite:
  environment: {kind: gymnasium, id: FrozenLake-v1}
  learner: {kind: "corridor:Table"}
  suite:
    icy: {environment: {id: FrozenLake-v1}, low: random, high: 1}
    small: {environment: {options: {desc: [SF, HG]}}, budget: 200, low: 0, high: 1}
  baselines: [random]
  tuning: {trials: 2, budget: 500, episodes: 10, space: {rate: {low: 0.05, high: 0.9}}}
  seeds: [1, 2]
  budget: 2000
  evaluation: {episodes: 20}

dataset:
  environment:
    kind: dataset
    train: train.jsonl
    test: test.jsonl
    group_by: topic
    rewards: {"rewards:share": 1, "rewards:variety": 0.1}
  learner:
    kind: grpo
    model: ./model
    lora_rank: 2
    group_size: 4
    max_new_tokens: 4
    learning_rate: 0.05
  baselines: [base]
  seeds: [1, 2]
  budget: 4
  evaluation: {samples: 2, pass_at: [2]}
  hypotheses: [{id: H1, arm: only, beats: base}]

# Format 2 holds a false verdict for each of the next four.
diverged:
  <<: *script
  arms: &diverging
    old: {learner: {options: {mean: 100}}}
    new: {learner: {options: {mean: 100, nan: "1,2,3,4,5,6,7,8,9,10"}}}
  seeds: [1, 2, 3, 4, 5]
  hypotheses:
    - {id: H1, arm: new, non_inferior_to: old, margin: 5}
    - {id: H2, arm: new, equivalent_to: old, margin: 5}

diverged-at-a-look:
  <<: *script
  arms: *diverging
  seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  stages: 5
  hypotheses: [{id: H1, arm: new, equivalent_to: old, margin: 5}]

copies:
  <<: *script
  learner:
    kind: command
    run: python -S {plan}/unseeded.py --seed {seed} --budget {budget}
    scores: {files: log.csv, key: score, final: last}
  arms: {plain: {}, variant: {learner: {arguments: [--variant]}}}
  snapshots: 1
  hypotheses: [{id: H1, arm: plain, beats: variant}]

overshoot:
  <<: *script
  learner: {<<: *made_up, run: "python -S {plan}/preset.py {seed} {budget}"}
  arms: {plain: {}, long: {learner: {arguments: [--preset]}}}
  hypotheses: [{id: H1, arm: long, beats: plain}]

secret:
  <<: *script
  learner: {<<: *made_up, arguments: [--token, made-up-4f9a1c7e2b]}
  arms: {low: {}, high: {learner: {options: {mean: 50}}}}
  hypotheses: [{id: H1, arm: high, beats: low}]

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

control:
  environment: {kind: gymnasium, id: CartPole-v1, max_episode_steps: 40}
  arms:
    ppo: {learner: *ppo}
    recurrent: {learner: {<<: *ppo, kind: recurrent_ppo, lstm_hidden_size: 8}}
    sb3:
      learner:
        kind: sb3
        algorithm: ppo
        normalize: true
        options:
          n_steps: 32
          batch_size: 32
          n_epochs: 1
          learning_rate: lin_0.01
          policy_kwargs: {net_arch: [8]}
    dqn:
      learner:
        kind: sb3
        algorithm: dqn
        options:
          buffer_size: 200
          learning_starts: 32
          train_freq: 32
          learning_rate: 0.01
          policy_kwargs: {net_arch: [8]}
  budget: 640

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

board:
  environment: {kind: boardsim, prompt: choice, probe: false}
  arms: &hoarding
    table: {learner: {kind: table}}
    own: {learner: {kind: "hoarder:Hoarder"}, budget: 20}
  budget: 200

bugs:
  environment: {kind: debugzero, answer: choice, proposer_share: 0}
  arms: *hoarding
  budget: 20

functions:
  environment: {kind: codereview, functions: bundled}
  arms:
    reinforce: {learner: {kind: reinforce, n_steps: 100}}
    own: {learner: {kind: "hoarder:ControlHoarder"}, budget: 20}
  budget: 6000

# Worker processes load its pickled environments.
mujoco:
  environment: {kind: gymnasium, id: InvertedPendulum-v5, max_episode_steps: 20}
  learner: *ppo
  budget: 640
  resources: {checkpoint_seconds: 0, train: {threads: 2}}
