on_policy: true
lr: 0.5
