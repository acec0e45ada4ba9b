# rltrials run plan.yaml --profile profiles/sge
# Sites name `mem_free`, `smp` and `gpu` as they like. If yours differ, edit a copy of this folder.
executor: cluster-generic
jobs: 50
retries: 3
latency-wait: 60
default-resources: [mem_mb=2000, disk_mb=1000, runtime=240, gpu=0, queue='', account='']
cluster-generic-submit-cmd: >-
  mkdir -p .snakemake/qsub_logs && qsub -terse -S /bin/sh -cwd -j y -o .snakemake/qsub_logs/
  -l h_rt=$((60 * {resources.runtime})),mem_free=$(({resources.mem_mb} / {threads}))M
  $([ {threads} = 1 ] || echo -pe smp {threads})
  $([ {resources.gpu} = 0 ] || echo -l gpu={resources.gpu})
  $([ -z "{resources.queue}" ] || echo -q "{resources.queue}")
  $([ -z "{resources.account}" ] || echo -P "{resources.account}")
cluster-generic-cancel-cmd: qdel
