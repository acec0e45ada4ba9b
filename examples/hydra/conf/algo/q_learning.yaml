on_policy: false
lr: 0.5
