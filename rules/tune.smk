rule trial:
    input:
        study.inputs("trial", "trials/{arm}/{run}"),
    output:
        kept(study.trial.trial),
    log:
        study.log("trial/{arm}/{run}"),
    conda:
        study.software.conda("compute")
    container:
        study.software.container
    threads: study.threads("train")
    resources:
        **study.resources("train", "trials", "trial"),
    params:
        job=study.job,
        gpus=study.gpus("train", "trials"),
        others=study.others("trial"),
    shell:
        "{params.job} trial trials/{wildcards.arm:q}/{wildcards.run:q}"
        " {threads} {params.gpus} {params.others} > {log:q}"


rule winner:
    input:
        study.inputs("winner", "{arm}/{run}"),
    output:
        kept(study.paths.best_trial("{arm}", "{run}")),
    log:
        study.log("winner/{arm}/{run}"),
    localrule: True
    conda:
        study.software.conda("compute")
    container:
        study.software.container
    params:
        job=study.job,
    shell:
        "{params.job} winner {wildcards.arm:q}/{wildcards.run:q} > {log:q}"
