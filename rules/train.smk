# Checkpoints and snapshots lie beside the output, undeclared, so that Snakemake never deletes them.
# A job that Snakemake repeats finds its work there, and redoes none of it.
rule train:
    input:
        study.inputs("train", "runs/{arm}/{run}"),
    output:
        kept(study.run.trained),
    log:
        study.log("train/{arm}/{run}"),
    priority: study.priority("runs")
    conda:
        study.conda("compute")
    threads: study.threads("train")
    resources:
        **study.resources("train", "runs"),
    params:
        job=study.job,
    shell:
        "{params.job} train runs/{wildcards.arm:q}/{wildcards.run:q}"
        " {threads} {resources.gpu}.{resources.gpu_permille:03} > {log:q}"
