# rltrials run plan.yaml --profile profiles/lsf
executor: lsf
jobs: 50
retries: 3
latency-wait: 60
