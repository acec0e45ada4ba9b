rule evaluate:
    input:
        study.inputs("evaluate", "runs/{arm}/{run}"),
    output:
        kept(study.run.evaluation(study.evaluation_key)),
    log:
        study.log("evaluate/{arm}/{run}"),
    # Finishing runs before starting others shows scores, and faults, early.
    priority: 1
    conda:
        study.software.conda("compute")
    container:
        study.software.container
    threads: study.threads("evaluate")
    resources:
        **study.resources("evaluate", "runs"),
    params:
        job=study.job,
        gpus=study.gpus("evaluate", "runs"),
        others=study.others("evaluate"),
    shell:
        "{params.job} evaluate runs/{wildcards.arm:q}/{wildcards.run:q}"
        " {threads} {params.gpus} {params.others} > {log:q}"


rule baseline:
    input:
        study.inputs("evaluate", "baselines/{arm}/{run}"),
    output:
        kept(study.baseline.evaluation(study.evaluation_key)),
    log:
        study.log("baseline/{arm}/{run}"),
    priority: study.priority("baselines")
    conda:
        study.software.conda("compute")
    container:
        study.software.container
    threads: study.threads("evaluate")
    resources:
        **study.resources("evaluate", "baselines"),
    params:
        job=study.job,
        gpus=study.gpus("evaluate", "baselines"),
        others=study.others("baseline"),
    shell:
        "{params.job} evaluate baselines/{wildcards.arm:q}/{wildcards.run:q}"
        " {threads} {params.gpus} {params.others} > {log:q}"
