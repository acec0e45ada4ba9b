rule trial:
    input:
        study.inputs("trial", "trials/{arm}/{run}"),
    output:
        kept(study.trial.trial),
    log:
        study.log("trial/{arm}/{run}"),
    conda:
        study.conda("compute")
    threads: study.threads("train")
    resources:
        **study.resources("train", "trials", "trial"),
    params:
        job=study.job,
        others=study.others("trial"),
    shell:
        "{params.job} trial trials/{wildcards.arm:q}/{wildcards.run:q}"
        " {threads} {resources.gpu}.{resources.gpu_permille:03} {params.others} > {log:q}"


rule winner:
    input:
        study.inputs("winner", "{arm}/{run}"),
    output:
        kept(study.paths.best_trial("{arm}", "{run}")),
    log:
        study.log("winner/{arm}/{run}"),
    localrule: True
    conda:
        study.conda("compute")
    params:
        job=study.job,
    shell:
        "{params.job} winner {wildcards.arm:q}/{wildcards.run:q} > {log:q}"
