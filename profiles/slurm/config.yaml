# snakemake --profile profiles/slurm
# Partition, account, GPUs, memory and time go under `resources` in the plan: see docs/guides/clusters.md.
executor: slurm
jobs: 50
# Crashes, cancelled jobs and lost nodes share this count. A job near its time limit requeues
# itself, which uses up none of it. A rule's `retries:` would also apply in a job's nested
# Snakemake processes, and multiply.
retries: 3
slurm-requeue: true
# With sacct the plugin never notices a cancelled job, nor any job on a cluster without accounting.
# It still falls back to sacct where MinJobAge is under two minutes.
slurm-status-command: squeue
latency-wait: 60
