# snakemake --profile profiles/slurm
# Partition, account, GPUs, memory and time go under `resources` in the plan: see docs/guides/clusters.md.
executor: slurm
jobs: 50
# Crashes, cancelled jobs and lost nodes share this count. A job near its time limit requeues
# itself, which uses up none of it.
retries: 3
slurm-requeue: true
# With sacct the plugin never notices a cancelled job, nor any job on a cluster without accounting.
slurm-status-command: squeue
latency-wait: 60
