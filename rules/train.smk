# Checkpoints and snapshots lie beside the output, undeclared, so that Snakemake never deletes them.
# A job that Snakemake repeats finds its work there, and redoes none of it.
# One job may take `others` along, whose own jobs are then held back: see workflow/batches.py.
rule train:
    input:
        study.inputs("train", "runs/{arm}/{run}"),
    output:
        kept(study.run.trained),
    log:
        study.log("train/{arm}/{run}"),
    priority: study.priority("runs")
    conda:
        study.software.conda("compute")
    container:
        study.software.container
    threads: study.threads("train")
    resources:
        **study.resources("train", "runs", "train"),
    params:
        job=study.job,
        gpus=study.gpus("train", "runs"),
        others=study.others("train"),
    shell:
        "{params.job} train runs/{wildcards.arm:q}/{wildcards.run:q}"
        " {threads} {params.gpus} {params.others} > {log:q}"
