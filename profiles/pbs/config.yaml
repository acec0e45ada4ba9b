# rltrials run plan.yaml --profile profiles/pbs
# This is for PBS Professional and OpenPBS. For Torque, ask for `nodes=1:ppn=N:gpus=N` in a copy.
executor: cluster-generic
jobs: 50
retries: 3
latency-wait: 60
default-resources: [mem_mb=2000, disk_mb=1000, runtime=240, gpu=0, queue='', account='']
cluster-generic-submit-cmd: >-
  mkdir -p .snakemake/qsub_logs && qsub -N {rule} -S /bin/sh -j oe -o .snakemake/qsub_logs/
  -l walltime=$((60 * {resources.runtime}))
  -l select=1:ncpus={threads}:mem={resources.mem_mb}mb$([ {resources.gpu} = 0 ] || echo :ngpus={resources.gpu})
  $([ -z "{resources.queue}" ] || echo -q "{resources.queue}")
  $([ -z "{resources.account}" ] || echo -A "{resources.account}")
cluster-generic-cancel-cmd: qdel
